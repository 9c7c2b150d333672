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
		v := guard.DecideOnce(keyfunc.HTTPSource{Request: r}, gate.RequestID{Request: 1})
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
	assert.Zero(t, route())
	first.Done(http.StatusNotFound)
	again := route()
	require.NotNil(t, again.Done)
	again.Done(http.StatusOK)
}
