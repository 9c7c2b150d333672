package gate_test

import (
	"context"
	"maps"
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
	v := g.Guard(rules...).Decide(keyfunc.HTTPSource{Request: httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil)})
	return &v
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
	assert.Equal(t, "4", maps.Collect(outer.Headers())["X-Ratelimit-Remaining"])
	looser := decide(outer.Context, g, perMinute("looser", 9))
	assert.Equal(t, "4", maps.Collect(looser.Headers())["X-Ratelimit-Remaining"])

	tighter := decide(looser.Context, g, perMinute("tighter", 2))
	assert.Equal(t, "1", maps.Collect(tighter.Headers())["X-Ratelimit-Remaining"])
	assert.Empty(t, maps.Collect(outer.Headers()))
	assert.Empty(t, maps.Collect(looser.Headers()))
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
