package gate_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
)

func decide(ctx context.Context, g *gate.Gate, rules ...gate.Rule) *gate.Verdict {
	v := g.Guard(rules...).Decide(keyfunc.HTTPSource{Request: httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)}, gate.RequestID{})
	return &v
}

func headersOf(v *gate.Verdict) map[string]string {
	names, values := v.Headers()
	headers := map[string]string{}
	for i, name := range names {
		headers[name] = values[i]
	}
	return headers
}

func TestASkippedRequestGetsTheZeroVerdict(t *testing.T) {
	rule := perMinute("skipped", 1)
	rule.Skip = func(keyfunc.Request) bool { return true }
	g := newGate(t, gate.Config{})
	assert.Zero(t, *decide(t.Context(), g, rule))
	assert.Zero(t, *decide(t.Context(), g))
}

func TestAVerdictHoldsItsSlotUntilDone(t *testing.T) {
	g, slot := newGate(t, gate.Config{}), gate.Rule{Name: "slot", Limit: core.InFlight(1)}
	first := decide(t.Context(), g, slot)
	require.Nil(t, first.Response)
	assert.False(t, first.WantsStatus)

	second := decide(t.Context(), g, slot)
	require.NotNil(t, second.Response)
	assert.Equal(t, http.StatusTooManyRequests, second.Response.Status)
	assert.Nil(t, second.Done)
	d, decided := second.Decision()
	assert.True(t, decided)
	assert.Equal(t, core.OverLimit, d.Reason)

	first.Done(0)
	assert.Nil(t, decide(t.Context(), g, slot).Response)
}

func TestAVerdictsHeadersLastUntilAnInnerOneReplacesThem(t *testing.T) {
	g := newGate(t, gate.Config{})
	outer := decide(t.Context(), g, perMinute("outer", 5))
	assert.Equal(t, "4", headersOf(outer)["X-Ratelimit-Remaining"])
	looser := decide(outer.Context, g, perMinute("looser", 9))
	assert.Equal(t, "4", headersOf(looser)["X-Ratelimit-Remaining"])

	tighter := decide(looser.Context, g, perMinute("tighter", 2))
	assert.Equal(t, "1", headersOf(tighter)["X-Ratelimit-Remaining"])
	assert.Empty(t, headersOf(outer))
	assert.Empty(t, headersOf(looser))
}

func TestBothHooksSeeTheResult(t *testing.T) {
	var seen []*gate.Result
	g := newGate(t, gate.Config{
		OnDecision: func(r keyfunc.Request, _ core.Decision) { seen = append(seen, gate.From(r.Context())) },
		Refusal: func(r keyfunc.Request, _ core.Decision) gate.Response {
			seen = append(seen, gate.From(r.Context()))
			return gate.Response{}
		},
	})
	result := gate.From(decide(t.Context(), g, perMinute("none", 0)).Context)
	require.NotNil(t, result)
	assert.Equal(t, []*gate.Result{result, result}, seen)
}
