package gate_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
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

// answer is what a client sees.
type answer struct {
	status int
	http.Header
}

// through passes a request through stacked middlewares, each with its list of rules, to a handler that answers 200.
func through(g *gate.Gate, stack ...[]gate.Rule) answer {
	ctx, a := context.Background(), answer{http.StatusOK, http.Header{"Cache-Control": {"public"}, "X-Accel-Expires": {"60"}}}
	for _, rules := range stack {
		v := decide(ctx, g, rules...)
		for name, value := range headersOf(v) {
			a.Del(name)
			if value != "" {
				a.Set(name, value)
			}
		}
		if v.Response != nil {
			a.status = v.Response.Status
			break
		}
		if v.Done != nil {
			defer func() { v.Done(a.status) }()
		}
		ctx = v.Context
	}
	return a
}

func rules(list ...gate.Rule) []gate.Rule { return list }

func limited(name, text string) gate.Rule {
	limit, err := core.ParseLimit(text)
	if err != nil {
		panic(err)
	}
	return gate.Rule{Name: name, Limit: limit}
}

func costing(rule gate.Rule, cost int64) gate.Rule {
	rule.Cost = func(keyfunc.Request) int64 { return cost }
	return rule
}

func TestStackedRefusalWaitsForEveryLimitThatWasMet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t, gate.Config{Headers: gate.XRateLimitDelta})
		outer, inner := limited("outer", "2/minute token bucket"), limited("inner", "1/second fixed window")
		through(g, rules(outer), rules(inner))
		refused := through(g, rules(outer), rules(inner))
		require.Equal(t, http.StatusTooManyRequests, refused.status)
		assert.Equal(t, "30", refused.Get("Retry-After"))
		assert.Equal(t, "30", refused.Get("X-RateLimit-Reset"))
		time.Sleep(30 * time.Second)
		assert.Equal(t, http.StatusOK, through(g, rules(outer), rules(inner)).status)
	})
}

func TestStackedRefusalIgnoresLimitsThatWillNotRefuseTheRetry(t *testing.T) {
	refunded := limited("refunded", "1/hour")
	refunded.CountIf = func(status int) bool { return status == http.StatusUnauthorized }
	for _, outer := range rules(refunded, limited("shadow", "1/hour shadow"), limited("slot", "1 in flight"), limited("overage", "1/month overage 5")) {
		synctest.Test(t, func(t *testing.T) {
			g, inner := newGate(t, gate.Config{}), limited("inner", "1/2s fixed window")
			through(g, rules(inner))
			assert.Equal(t, "2", through(g, rules(outer), rules(inner)).Get("Retry-After"), outer.Name)
		})
	}
}

var ietfState = regexp.MustCompile(`;r=(\d+);t=(\d+)`)

// pause returns how long a client sleeps that has read the headers, and goes on at once while something is left.
func pause(t *testing.T, dialect gate.Dialect, a answer) time.Duration {
	remaining, reset := a.Get("X-RateLimit-Remaining"), a.Get("X-RateLimit-Reset")
	if dialect == gate.IETFDraft10 {
		fields := ietfState.FindStringSubmatch(a.Get("RateLimit"))
		remaining, reset = fields[1], fields[2]
	}
	n, err := strconv.ParseInt(reset, 10, 64)
	require.NoError(t, err)
	switch {
	case remaining != "0":
		return 0
	case dialect == gate.XRateLimit:
		return time.Until(time.Unix(n, 0))
	default:
		return time.Duration(n) * time.Second
	}
}

func TestClientThatSleepsUntilResetKeepsItsRate(t *testing.T) {
	for _, algorithm := range []string{"token bucket", "fixed window", "sliding window", "sliding log", "quota"} {
		for _, dialect := range []gate.Dialect{gate.XRateLimit, gate.XRateLimitDelta, gate.IETFDraft10} {
			for _, n := range []int{1, 2, 100} {
				synctest.Test(t, func(t *testing.T) {
					const minutes = 30
					g, rule := newGate(t, gate.Config{Headers: dialect}), limited("api", fmt.Sprint(n, "/minute ", algorithm))
					passed := 0
					for end := time.Now().Add(minutes * time.Minute); time.Now().Before(end); passed++ {
						a := through(g, rules(rule))
						require.Equal(t, http.StatusOK, a.status, rule.Limit)
						time.Sleep(pause(t, dialect, a) + 70*time.Millisecond)
					}
					assert.GreaterOrEqual(t, passed, n*minutes*95/100, "%v in dialect %d", rule.Limit, dialect)
				})
			}
		}
	}
}

func TestResetOfADailyLimitThatIsUsedUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t, gate.Config{Headers: gate.XRateLimitDelta})
		daily := limited("api", "1000/day")
		through(g, rules(costing(daily, 999)))
		assert.Equal(t, "86401", through(g, rules(daily)).Get("X-RateLimit-Reset"))
		assert.Equal(t, "86401", through(g, rules(daily)).Get("X-RateLimit-Reset"), "on the refusal")
	})
}

func TestHeadersShowTheLimitWithTheFewestSuchRequestsLeft(t *testing.T) {
	tokens, slots, requests := costing(limited("tokens", "10000/day"), 3300), limited("slots", "4 in flight"), limited("requests", "50/day")
	for _, stack := range [][][]gate.Rule{{{slots, tokens, requests}}, {{slots}, {tokens}, {requests}}, {{requests}, {tokens}, {slots}}} {
		g := newGate(t, gate.Config{})
		through(g, stack...)
		through(g, stack...)
		assert.Equal(t, "100", through(g, stack...).Get("X-RateLimit-Remaining"))
	}
	g := newGate(t, gate.Config{})
	assert.Equal(t, "50", through(g, rules(slots, requests)).Get("X-RateLimit-Limit"))
	assert.Equal(t, "4", through(g, rules(slots)).Get("X-RateLimit-Limit"), "slots that stand alone")
	assert.Equal(t, "0", through(g, rules(limited("full", "0 in flight"), requests)).Get("X-RateLimit-Limit"), "slots that refuse")
}

func TestIETFFieldsListEveryPolicy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t, gate.Config{Headers: gate.IETFDraft10})
		outer := rules(limited("slots", "4 in flight"), limited("day", "100/day fixed window"), limited("trial", "1/day shadow"))
		inner := rules(limited("burst", "1/10s fixed window"), limited("free", "unlimited"))
		a := through(g, outer, inner)
		assert.Equal(t, `"burst";q=1;w=10, "day";q=100;w=86400, "slots";q=4;qu="concurrent-requests"`, a.Get("RateLimit-Policy"))
		assert.Equal(t, `"burst";r=0;t=10, "day";r=99;t=86400, "slots";r=3;t=1`, a.Get("RateLimit"))
		assert.Equal(t, `"burst";r=0;t=10, "day";r=98;t=86400, "slots";r=3;t=1`, through(g, outer, inner).Get("RateLimit"))
	})
}

func TestRefusalsAndErrorsAreNotStored(t *testing.T) {
	g := newGate(t, gate.Config{})
	assert.Equal(t, "public", through(g, rules(perMinute("roomy", 5))).Get("Cache-Control"))
	for _, rule := range rules(perMinute("none", 0), costing(perMinute("negative", 5), -1)) {
		a := through(g, rules(rule))
		assert.Equal(t, []string{"no-store"}, a.Values("Cache-Control"), rule.Name)
		assert.Empty(t, a.Get("X-Accel-Expires"), rule.Name)
	}
}

func TestPrivateRuleKeepsItsFiguresToItself(t *testing.T) {
	for _, dialect := range []gate.Dialect{gate.XRateLimit, gate.IETFDraft10} {
		g := newGate(t, gate.Config{Headers: dialect, OwnHeaders: func(_ keyfunc.Request, limits []core.Decision, h http.Header) {
			for _, d := range limits {
				h.Add("Seen", d.Name)
			}
		}})
		login := limited("login", "1/hour fixed window")
		login.Private = true
		stack := [][]gate.Rule{{perMinute("ip", 50)}, {login}}
		passed := through(g, stack...)
		assert.Equal(t, "ip", passed.Get("Seen"))
		assert.NotContains(t, fmt.Sprint(passed.Header), "login")
		assert.Contains(t, fmt.Sprint(passed.Header), "49")

		want := http.Header{"Retry-After": {"3600"}, "Cache-Control": {"no-store"}, "Content-Type": {"application/problem+json"}}
		assert.Equal(t, want, through(g, stack...).Header)
	}
}

func TestOwnHeaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t, gate.Config{Headers: gate.NoHeaders, OwnHeaders: func(r keyfunc.Request, limits []core.Decision, h http.Header) {
			assert.NotNil(t, gate.From(r.Context()))
			for _, d := range limits {
				h.Set("x-left-"+d.Name, fmt.Sprint(d.Remaining, " for\r\n", d.ResetAfter))
			}
			h.Set("X-Tightest-"+limits[0].Name, "yes")
		}})
		stack := [][]gate.Rule{{limited("requests", "10/minute fixed window")}, {costing(limited("tokens", "100/minute token bucket"), 60)}}
		passed := through(g, stack...)
		assert.Equal(t, "9 for  1m0s", passed.Get("X-Left-Requests"))
		assert.Equal(t, "40 for  12s", passed.Get("X-Left-Tokens"))
		assert.Equal(t, "yes", passed.Get("X-Tightest-Tokens"))
		assert.Empty(t, passed.Get("X-Tightest-Requests"), "the outer middleware's are replaced")
		assert.Empty(t, passed.Get("X-RateLimit-Limit"))

		refused := through(g, stack...)
		assert.Equal(t, http.StatusTooManyRequests, refused.status)
		assert.Equal(t, "8 for  1m0s", refused.Get("X-Left-Requests"))
		assert.Equal(t, "40 for  12s", refused.Get("X-Left-Tokens"))
	})
}

func TestPanicInOwnHeadersFreesTheSlot(t *testing.T) {
	g := newGate(t, gate.Config{OwnHeaders: func(keyfunc.Request, []core.Decision, http.Header) { panic("a bug") }})
	slot := limited("slot", "1 in flight")
	assert.Panics(t, func() { through(g, rules(slot)) })
	d, err := g.Limiter().Peek(t.Context(), slot.Check("192.0.2.1"))
	require.NoError(t, err)
	assert.True(t, d.Allowed)
}

func TestOpenRequestsGiveAShortWait(t *testing.T) {
	login, tokens := limited("login", "1/15m sliding log lockout 15m"), limited("tokens", "1000/month")
	login.CountIf = func(status int) bool { return status == http.StatusUnauthorized }
	tokens.Estimate = func(keyfunc.Request) int64 { return 600 }
	for _, rule := range rules(login, tokens) {
		synctest.Test(t, func(t *testing.T) {
			g := newGate(t, gate.Config{Headers: gate.XRateLimitDelta})
			open := decide(t.Context(), g, rule)
			refused := through(g, rules(rule))
			assert.Equal(t, "1", refused.Get("Retry-After"), rule.Name)
			assert.Equal(t, "1", refused.Get("X-RateLimit-Reset"), rule.Name)

			open.Done(http.StatusUnauthorized) // it stands
			d, _ := decide(t.Context(), g, rule).Decision()
			assert.GreaterOrEqual(t, d.RetryAfter, 15*time.Minute, rule.Name)
		})
	}
}

func TestStackedRefusalAsksCountIfAboutItsOwnStatus(t *testing.T) {
	g := newGate(t, gate.Config{Refusal: func(keyfunc.Request, core.Decision) gate.Response { return gate.Response{Status: http.StatusForbidden} }})
	outer := limited("failures", "1/hour fixed window")
	outer.CountIf = func(status int) bool { return status == http.StatusForbidden }
	inner := perMinute("inner", 1)
	through(g, rules(inner))
	assert.Equal(t, "3600", through(g, rules(outer), rules(inner)).Get("Retry-After"))
}

func TestStackedRefusalDoesNotWaitOutOpenEstimates(t *testing.T) {
	g, tokens, slot := newGate(t, gate.Config{}), limited("tokens", "1000/day"), limited("slot", "1 in flight")
	tokens.Estimate = func(keyfunc.Request) int64 { return 400 }
	decide(decide(t.Context(), g, tokens).Context, g, slot)
	assert.Equal(t, "1", through(g, rules(tokens), rules(slot)).Get("Retry-After"))
}

func TestUnknownStatusIsLogged(t *testing.T) {
	var log strings.Builder
	g, login := newGate(t, gate.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}), perMinute("login", 1)
	login.CountIf = func(status int) bool { return status == http.StatusUnauthorized }
	stream := nethttp.New(g, login)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/connect+proto")
	}))
	get(t.Context(), stream)
	assert.Contains(t, log.String(), "use their interceptor")
	assert.Equal(t, http.StatusTooManyRequests, get(t.Context(), stream).Code)
}
