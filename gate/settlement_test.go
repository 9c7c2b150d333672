package gate_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
	"github.com/headgate/headgate/nethttp"
)

func TestOneLateSetCostCounts(t *testing.T) {
	g, rule := newGate(t, gate.Config{}), perMinute("tokens", 100)
	rule.Key, rule.Estimate = keyfunc.Global(), func(keyfunc.Request) int64 { return 40 }
	var result *gate.Result
	get(t.Context(), nethttp.New(g, rule)(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		result = gate.From(r.Context())
	})))

	assert.NoError(t, result.SetCost("tokens", 7))
	assert.ErrorContains(t, result.SetCost("tokens", 8), "settled already")
	d, err := g.Limiter().Peek(t.Context(), rule.Check(""))
	require.NoError(t, err)
	assert.EqualValues(t, 7, d.Used)
}

func TestAPanicInACallbackFreesTheSlot(t *testing.T) {
	slot := gate.Rule{Name: "slot", Key: keyfunc.Global(), Limit: core.InFlight(1)}
	counted := perMinute("counted", 5)
	counted.CountIf = func(int) bool { panic("in CountIf") }
	for _, config := range []gate.Config{{}, {OnDecision: func(keyfunc.Request, core.Decision) { panic("in the hook") }}} {
		g := newGate(t, config)
		assert.Panics(t, func() { get(t.Context(), nethttp.New(g, slot, counted)(ok)) })
		d, err := g.Limiter().Peek(t.Context(), slot.Check(""))
		require.NoError(t, err)
		assert.Zero(t, d.Used)
	}
}

func TestARuleThatLimitForMakesInFlightIsFreed(t *testing.T) {
	plan := gate.Rule{Name: "plan", LimitFor: func(keyfunc.Request) (core.Limit, error) { return core.InFlight(1), nil }}
	h := nethttp.New(newGate(t, gate.Config{}), plan)(ok)
	for range 2 {
		assert.Equal(t, http.StatusNoContent, get(t.Context(), h).Code)
	}
}
