// Package metrictest holds the behaviours that every metrics module must show, on a real Redis.
// It fails unless redis-server or valkey-server is on PATH, or HEADGATE_TEST_SERVER names a server program.
package metrictest

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/internal/testsupport/redistest"
	"github.com/headgate/headgate/keyfunc"
	"github.com/headgate/headgate/nethttp"
)

// Values is one scrape. A key is a metric's Prometheus name, then its labels' values in the order of their names,
// with spaces between. A histogram is its _count and its _sum.
type Values map[string]float64

// Open returns a module's hooks, and a way to scrape them.
type Open func(*testing.T) (hooks core.Hooks, scrape func() Values)

// Run tests a module.
func Run(t *testing.T, open Open) {
	for name, test := range map[string]func(*scene){
		"each outcome has its own count":       outcomes,
		"an outage shows, and so does its end": outage,
		"odd and endless names are harmless":   names,
		"a call is timed once":                 timing,
		"a denial is counted, and not timed":   denial,
		"waiting for room is not latency":      waiting,
		"counting allocates nothing":           allocation,
	} {
		t.Run(name, func(t *testing.T) {
			s := &scene{T: t, server: redistest.Start(redistest.NeverSkip(t))}
			s.hooks, s.scrape = open(t)
			var err error
			s.limiter, err = core.New(core.Config{
				Redis: s.server.Client(), Hooks: []core.Hooks{s.hooks}, Logger: slog.New(slog.DiscardHandler),
				Timeout: 2 * time.Second, // a busy machine must not look like an outage
			})
			require.NoError(t, err)
			defer s.limiter.Close()
			test(s)
		})
	}
}

type scene struct {
	*testing.T
	server  *redistest.Server
	limiter *core.Limiter
	hooks   core.Hooks
	scrape  func() Values
}

func (s *scene) allow(checks ...core.Check) {
	_, err := s.limiter.Allow(s.Context(), checks...)
	require.NoError(s, err)
}

// decisions returns the counts that are above zero, by "degraded outcome rule".
func (s *scene) decisions() Values {
	counts := Values{}
	for key, n := range s.scrape() {
		if labels, ok := strings.CutPrefix(key, "headgate_decisions_total "); ok && n > 0 {
			counts[labels] = n
		}
	}
	return counts
}

func hourly(name string, n int64) core.Check {
	return core.Check{Name: name, Key: "alice", Limit: core.FixedWindow(n, time.Hour)}
}

func outcomes(s *scene) {
	roomy, tight, trial, dear := hourly("roomy", 100), hourly("tight", 2), hourly("trial", 1), hourly("dear", 1)
	trial.Limit, dear.Cost = trial.Limit.Shadow(), 2
	for range 3 {
		s.allow(roomy, tight, trial)
	}
	s.allow(dear)
	assert.Equal(s, Values{
		"false allowed roomy": 2, "false other_refused roomy": 1,
		"false allowed tight": 2, "false over_limit tight": 1,
		"false allowed trial": 1, "false shadow_refused trial": 1, "false other_refused trial": 1,
		"false too_costly dear": 1,
	}, s.decisions())

	values := s.scrape()
	assert.Contains(s, values, "headgate_decisions_total true unavailable roomy", "a rate needs the zero before")
	assert.EqualValues(s, 4, values["headgate_batch_size_count"])
	assert.EqualValues(s, 4, values["headgate_batch_size_sum"])
}

func outage(s *scene) {
	const all = "headgate_breakers_open"
	node := "headgate_breaker_open " + s.server.Addr
	require.Equal(s, Values{all: 0}, only(s.scrape(), all, node), "there before the first call")
	local, closed := hourly("local", 100), hourly("closed", 100)
	closed.OnFailure = core.FailClosed
	s.allow(local)

	s.server.Pause()
	for range 3 {
		s.allow(local)
	}
	s.allow(closed)
	assert.Equal(s, Values{"false allowed local": 1, "true allowed local": 3, "true unavailable closed": 1}, s.decisions())
	assert.Equal(s, Values{all: 1, node: 1}, only(s.scrape(), all, node))

	s.server.Resume()
	require.EventuallyWithT(s, func(t *assert.CollectT) {
		assert.Equal(t, Values{all: 0, node: 0}, only(s.scrape(), all, node))
	}, 30*time.Second, 10*time.Millisecond)
}

func only(values Values, keys ...string) Values {
	kept := Values{}
	for _, key := range keys {
		if value, ok := values[key]; ok {
			kept[key] = value
		}
	}
	return kept
}

func names(s *scene) {
	const maxNames, otherName = 150, "_other" // as the modules document them
	odd := []string{"a\xff", "a\xfe", otherName}
	for _, name := range odd {
		s.allow(hourly(name, 1))
	}
	s.allow(hourly(strings.Repeat("long", 100), 1))
	for i := range maxNames - len(odd) + 10 {
		s.allow(hourly(fmt.Sprint("tenant-", i), 1))
	}
	counts := s.decisions()
	assert.Len(s, counts, maxNames-1)
	assert.EqualValues(s, 2, counts["false allowed a\uFFFD"])
	assert.EqualValues(s, 1+1+10, counts["false allowed "+otherName])
}

func event() core.Event {
	a, b := core.Decision{Allowed: true, Name: "a"}, core.Decision{Allowed: true, Name: "b"}
	return core.Event{Decision: a, Results: []core.Decision{a, b}, Took: 2 * time.Millisecond}
}

const (
	durationCount = "headgate_decision_duration_seconds_count"
	durationSum   = "headgate_decision_duration_seconds_sum"
)

func timing(s *scene) {
	const calls = 2000
	for range calls {
		s.hooks.Decision(s.Context(), event())
	}
	values := s.scrape()
	assert.EqualValues(s, calls, values[durationCount])
	assert.InEpsilon(s, 0.002*calls, values[durationSum], 1e-6)
}

// denyAll is a deny list that holds every caller.
type denyAll struct{ gate.Provider }

func (denyAll) Terms(keyfunc.Request) (gate.Terms, error) { return gate.Terms{Denied: true}, nil }

func denial(s *scene) {
	g, err := gate.New(gate.Config{Limiter: s.limiter})
	require.NoError(s, err)
	rule := gate.Rule{Name: "api", Provider: denyAll{}}
	for _, handler := range []http.Handler{nethttp.New(g, rule)(http.NotFoundHandler()), nethttp.Usage(g, rule)} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		require.Equal(s, http.StatusForbidden, w.Code)
	}
	assert.Equal(s, Values{"false denied api": 2}, s.decisions())
	assert.Zero(s, s.scrape()[durationCount])
}

func waiting(s *scene) {
	e := event()
	e.Waited = time.Minute
	s.hooks.Decision(s.Context(), e)
	assert.InEpsilon(s, e.Took.Seconds(), s.scrape()[durationSum], 1e-6)
}

func allocation(s *scene) {
	ctx, e := s.Context(), event()
	assert.Zero(s, testing.AllocsPerRun(1000, func() { s.hooks.Decision(ctx, e) }))
}

// Benchmark times the hook on a call of one check.
func Benchmark(b *testing.B, hooks core.Hooks) {
	ctx, e := b.Context(), event()
	e.Results = e.Results[:1]
	b.ReportAllocs()
	for b.Loop() {
		hooks.Decision(ctx, e)
	}
}
