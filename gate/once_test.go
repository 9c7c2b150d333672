package gate_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
)

// routing returns a function that decides one and the same request under rule, each time that it is called.
func routing(t *testing.T, rule gate.Rule) func() gate.Verdict {
	g, err := gate.New(gate.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { g.Limiter().Close() })
	guard, r := g.Guard(rule), httptest.NewRequest(http.MethodGet, "/", nil)
	return func() gate.Verdict {
		v := guard.Decide(keyfunc.HTTPSource{Request: r}, gate.RequestID{Request: 1})
		if v.Context != nil {
			r = r.WithContext(v.Context)
		}
		return v
	}
}

func TestRoutingARefusedRequestAgainDoesNotAdmitIt(t *testing.T) {
	route := routing(t, gate.Rule{Name: "none", Limit: core.FixedWindow(0, time.Hour)})
	assert.NotNil(t, route().Response)
	assert.NotNil(t, route().Response)
}

func TestARequestTakesASlotAgainOnlyOnceItHasFreedTheFirst(t *testing.T) {
	route := routing(t, gate.Rule{Name: "slot", Limit: core.InFlight(1)})
	first := route()
	assert.Nil(t, route().Response)
	first.Done(http.StatusNotFound)
	again := route()
	require.NotNil(t, again.Done)
	again.Done(http.StatusOK)
}

func TestAChainOfRoutesPaysOnce(t *testing.T) {
	route := routing(t, perMinute("ip", 1))
	for range 5 {
		assert.Nil(t, route().Response)
	}
}

func TestABatchOnItsOwnRequestPaysForAllCallsButOne(t *testing.T) {
	route, calls := routing(t, perMinute("ip", 3)), 0
	route()
	for v := route(); v.Response == nil && calls < 20; v = route() {
		calls++
		v.Done(http.StatusOK)
	}
	assert.Equal(t, 3, calls)
}

func TestADearerRouteIsCharged(t *testing.T) {
	cost, rule := int64(1), perMinute("ip", 100)
	rule.Cost = func(keyfunc.Request) int64 { return cost }
	route := routing(t, rule)
	route()
	cost = 50
	d, _ := new(route()).Decision()
	assert.EqualValues(t, 51, d.Used)
}

func TestASubRequestLeavesItsParentsHeadersAlone(t *testing.T) {
	guard, r := newGate(t, gate.Config{}).Guard(perMinute("ip", 9)), httptest.NewRequest(http.MethodGet, "/", nil)
	parent := guard.Decide(keyfunc.HTTPSource{Request: r}, gate.RequestID{Request: 1, Response: 1})
	sub := guard.Decide(keyfunc.HTTPSource{Request: r.WithContext(parent.Context)}, gate.RequestID{Request: 2, Response: 2})
	assert.Equal(t, "7", headersOf(&sub)["X-Ratelimit-Remaining"])
	assert.Equal(t, "8", headersOf(&parent)["X-Ratelimit-Remaining"])
}

func TestAnInheritedChargeStaysUnlessTheRepeatedRouteWouldRefundIt(t *testing.T) {
	counting := func(counted int) gate.Rule {
		rule := perMinute("login", 5)
		rule.Key, rule.CountIf = keyfunc.Global(), func(status int) bool { return status == counted }
		return rule
	}
	for name, c := range map[string]struct {
		outer  gate.Rule
		status int
		used   int64
	}{
		"a status that does not count":     {counting(http.StatusUnauthorized), http.StatusOK, 0},
		"a status that counts":             {counting(http.StatusUnauthorized), http.StatusUnauthorized, 1},
		"an unknown status":                {counting(http.StatusUnauthorized), 0, 1},
		"one that only this route counts":  {counting(http.StatusBadRequest), http.StatusUnauthorized, 1},
		"one that only the earlier counts": {counting(http.StatusBadRequest), http.StatusBadRequest, 0},
	} {
		g, r := newGate(t, gate.Config{}), httptest.NewRequest(http.MethodGet, "/", nil)
		batch := g.Guard(c.outer).Decide(keyfunc.HTTPSource{Request: r}, gate.RequestID{Request: 1})
		login := g.Guard(counting(http.StatusUnauthorized)).Decide(keyfunc.HTTPSource{Request: r.WithContext(batch.Context)}, gate.RequestID{Request: 1})
		login.Done(c.status)
		batch.Done(http.StatusOK)

		d, err := g.Limiter().Peek(t.Context(), c.outer.Check(""))
		require.NoError(t, err)
		assert.Equal(t, c.used, d.Used, name)
	}
}
