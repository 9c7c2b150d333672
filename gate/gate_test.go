package gate_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
	"github.com/headgate/headgate/nethttp"
)

var ok http.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })

func newGate(t *testing.T, config gate.Config) *gate.Gate {
	t.Helper()
	g, err := gate.New(config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, g.Limiter().Close()) })
	return g
}

func perMinute(name string, n int64) gate.Rule {
	return gate.Rule{Name: name, Limit: core.FixedWindow(n, time.Minute)}
}

func get(ctx context.Context, h http.Handler) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
	return w
}

func TestBadConfigNamesItsCause(t *testing.T) {
	for cause, config := range map[string]gate.Config{
		"lb.internal":    {TrustedProxies: []string{"lb.internal"}},
		"ClientIPHeader": {ClientIPHeader: "X Real IP"},
		"Headers":        {Headers: 9},
	} {
		_, err := gate.New(config)
		assert.ErrorContains(t, err, cause)
	}
}

func TestBadRulePanicsAndNamesItself(t *testing.T) {
	g := newGate(t, gate.Config{})
	limitFor := func(keyfunc.Request) (core.Limit, error) { return core.Unlimited(), nil }
	invalid := core.FixedWindow(1, 0)
	one := func(keyfunc.Request) int64 { return 1 }
	for message, rule := range map[string]gate.Rule{
		`"" (2 of 2): it needs a Name`:                                          {Limit: core.Unlimited()},
		`"b" (2 of 2): it needs a Limit or a LimitFor`:                          {Name: "b"},
		`"b" (2 of 2): it has both Limit and LimitFor: keep one`:                {Name: "b", Limit: core.Unlimited(), LimitFor: limitFor},
		`"b" (2 of 2): ` + invalid.Validate().Error():                           {Name: "b", Limit: invalid},
		`"b" (2 of 2): it has both Cost and Estimate: keep one`:                 {Name: "b", Limit: core.Unlimited(), Cost: one, Estimate: one},
		`"b" (2 of 2): its MaxWait and MaxQueue must not be negative`:           {Name: "b", Limit: core.Unlimited(), MaxQueue: -1},
		`"b" (2 of 2): an InFlight limit takes no MaxWait, CountIf or Estimate`: {Name: "b", Limit: core.InFlight(1), MaxWait: 1},
		`"a" (2 of 2): another rule of this middleware has the same Name`:       perMinute("a", 2),
	} {
		assert.PanicsWithValue(t, "headgate: rule "+message, func() { g.Guard(perMinute("a", 1), rule) })
	}
	assert.PanicsWithValue(t, "headgate: the middleware needs a *gate.Gate made by gate.New", func() { nethttp.New(nil) })
}

func TestWaitsAreRoundedUpAndTrue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := nethttp.New(newGate(t, gate.Config{}), perMinute("ip", 1))(ok)
		time.Sleep(250 * time.Millisecond)
		reset := strconv.FormatInt(time.Now().Unix()+61, 10)
		assert.Equal(t, reset, get(t.Context(), h).Header().Get("X-RateLimit-Reset"))

		for _, step := range []struct {
			sleep time.Duration
			want  string
		}{{20 * time.Second, "40"}, {38600 * time.Millisecond, "2"}, {1399 * time.Millisecond, "1"}} {
			time.Sleep(step.sleep)
			header := get(t.Context(), h).Header()
			assert.Equal(t, step.want, header.Get("Retry-After"))
			assert.Equal(t, reset, header.Get("X-RateLimit-Reset"))
		}
		time.Sleep(time.Millisecond)
		assert.Equal(t, http.StatusNoContent, get(t.Context(), h).Code)
	})
}

func TestOneNameOnTwoRoutesIsOneCounter(t *testing.T) {
	g := newGate(t, gate.Config{})
	assert.Equal(t, http.StatusNoContent, get(t.Context(), nethttp.New(g, perMinute("a", 1))(ok)).Code)
	assert.Equal(t, http.StatusTooManyRequests, get(t.Context(), nethttp.New(g, perMinute("a", 1))(ok)).Code)
	assert.Equal(t, http.StatusNoContent, get(t.Context(), nethttp.New(g, perMinute("b", 1))(ok)).Code)
}

func TestRuleNamesStayText(t *testing.T) {
	const name = "a\"\\\r\n<é>%"
	shadow := gate.Rule{Name: "shadow", Limit: core.FixedWindow(0, time.Minute).Shadow()}
	g := newGate(t, gate.Config{Headers: gate.IETFDraft10})
	h := nethttp.New(g, perMinute(name, 1), shadow, perMinute("roomy", 9), perMinute("second", 1))(ok)
	get(t.Context(), h)

	var problem struct {
		Violated []string `json:"violated-policies"`
	}
	require.NoError(t, json.Unmarshal(get(t.Context(), h).Body.Bytes(), &problem))
	assert.Equal(t, []string{name, "second"}, problem.Violated)

	w := get(t.Context(), nethttp.New(g, perMinute(name, 1))(ok))
	assert.Equal(t, `"a\"\\%0D%0A<%C3%A9>%25";q=1;w=60`, w.Header().Get("RateLimit-Policy"))
}

func TestIETFWindowIsWholeSecondsOrAbsent(t *testing.T) {
	g := newGate(t, gate.Config{Headers: gate.IETFDraft10})
	for policy, limit := range map[string]core.Limit{
		`"r";q=10`:       core.FixedWindow(10, 1500*time.Millisecond),
		`"r";q=100;w=60`: core.TokenBucket(100, time.Minute).WithBurst(5),
	} {
		w := get(t.Context(), nethttp.New(g, gate.Rule{Name: "r", Limit: limit})(ok))
		assert.Equal(t, policy, w.Header().Get("RateLimit-Policy"))
	}
}

func TestStackedGatesLeaveOneDialect(t *testing.T) {
	stack := func(inner gate.Dialect) http.Handler {
		return nethttp.New(newGate(t, gate.Config{}), perMinute("outer", 9))(
			nethttp.New(newGate(t, gate.Config{Headers: inner}), perMinute("inner", 1))(ok))
	}
	header := get(t.Context(), stack(gate.IETFDraft10)).Header()
	assert.Empty(t, header.Get("X-RateLimit-Limit"))
	assert.Contains(t, header.Get("RateLimit"), "inner")

	silent := stack(gate.NoHeaders)
	assert.Equal(t, "9", get(t.Context(), silent).Header().Get("X-RateLimit-Limit"))
	assert.Empty(t, get(t.Context(), silent).Header().Get("X-RateLimit-Limit"), "on the inner refusal")
}

func TestRefusalKeepsTheDefaultsItLeavesZero(t *testing.T) {
	refuse := func(response gate.Response) *httptest.ResponseRecorder {
		g := newGate(t, gate.Config{Refusal: func(keyfunc.Request, core.Decision) gate.Response { return response }})
		return get(t.Context(), nethttp.New(g, perMinute("none", 0))(ok))
	}
	assert.Contains(t, refuse(gate.Response{Status: http.StatusForbidden}).Body.String(), `"status":403`)
	assert.Empty(t, refuse(gate.Response{Body: []byte{}}).Body.String())
	w := refuse(gate.Response{Status: 42, Body: []byte("<b>")})
	assert.Equal(t, http.StatusTooManyRequests, w.Code)
	assert.Equal(t, "text/plain; charset=utf-8", w.Header().Get("Content-Type"))
}

func TestErrorsAreLoggedWithoutFlooding(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		g := newGate(t, gate.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		h := nethttp.New(g, gate.Rule{Name: "plan", LimitFor: func(keyfunc.Request) (core.Limit, error) {
			return core.Limit{}, errors.New("no plan")
		}})(ok)
		for range 11 {
			assert.Equal(t, http.StatusInternalServerError, get(t.Context(), h).Code)
			time.Sleep(time.Second)
		}
		assert.Equal(t, 2, strings.Count(log.String(), "no plan"))
		assert.Contains(t, log.String(), "suppressed=9")
	})
}

func TestACallerThatHangsUpNeverReachesTheHandler(t *testing.T) {
	var log bytes.Buffer
	g := newGate(t, gate.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	rule := perMinute("ip", 9)
	rule.OnFailure = core.FailOpen
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.Equal(t, http.StatusServiceUnavailable, get(ctx, nethttp.New(g, rule)(ok)).Code)
	assert.Empty(t, log.String())
}

func TestAddingToOneQuotaHeaderLeavesTheNext(t *testing.T) {
	h := nethttp.New(newGate(t, gate.Config{}), perMinute("ip", 9))(ok)
	header := get(t.Context(), h).Header()
	header.Add("X-RateLimit-Limit", "1000")
	assert.Equal(t, "8", header.Get("X-RateLimit-Remaining"))
}
