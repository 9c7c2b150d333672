package gate_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/internal/testsupport/redistest"
	"github.com/headgate/headgate/nethttp"
)

func TestUsageShowsOnePeriodWhenItTurnsMidway(t *testing.T) {
	midnight := time.Date(2031, time.March, 2, 0, 0, 0, 0, time.UTC)
	server := redistest.StartMiniredis(t)
	server.SetTime(midnight.Add(-time.Minute))
	var turnNext atomic.Bool
	client := server.Client()
	client.AddHook(redistest.AfterPipeline(func() {
		if turnNext.Swap(false) {
			server.SetTime(midnight)
		}
	}))
	limiter, err := core.New(core.Config{Redis: client, Timeout: 30 * time.Second})
	require.NoError(t, err)
	g := newGate(t, gate.Config{Limiter: limiter})
	rule := gate.Rule{Name: "daily", Limit: core.Quota(1, core.Day)}
	get(t.Context(), nethttp.New(g, rule)(ok))

	turnNext.Store(true)
	assert.JSONEq(t, `{"limits": [{
		"name": "daily", "policy": "1/day quota", "limit": 1, "used": 0, "remaining": 1, "reset_after": 86400,
		"period_start": "2031-03-02T00:00:00Z", "period_end": "2031-03-03T00:00:00Z", "reset_at": "2031-03-03T00:00:00Z"
	}]}`, get(t.Context(), nethttp.Usage(g, rule)).Body.String())
}
