package core_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
)

// openObserved returns a limiter that counts in this process, and the last event that its hook saw.
func openObserved(t *testing.T) (*core.Limiter, *core.Event) {
	last := new(core.Event)
	l, err := core.New(core.Config{Hooks: []core.Hooks{{Decision: func(_ context.Context, e core.Event) {
		*last = core.Event{Decision: e.Decision, Took: e.Took, Waited: e.Waited}
	}}}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, l.Close()) })
	return l, last
}

func TestHealthHearsAnOpenBreakerCloseWithItsLimiter(t *testing.T) {
	health := make(chan error, 10)
	l := down(t, core.Config{Hooks: []core.Hooks{{Health: func(_ string, err error) { health <- err }}}})
	require.Eventually(t, func() bool {
		l.allow(core.Check{Limit: core.FixedWindow(1, time.Minute)})
		return len(health) > 0
	}, patient, time.Millisecond)
	require.Error(t, <-health)

	require.NoError(t, l.Close())
	require.Eventually(t, func() bool { return len(health) > 0 }, patient, time.Millisecond)
	assert.NoError(t, <-health)
}

func TestHookSeesWaitingApartFromLatency(t *testing.T) {
	check := core.Check{Name: "job", Limit: core.FixedWindow(1, time.Minute), MaxWait: time.Hour}
	for name, call := range map[string]func(*core.Limiter, context.Context, ...core.Check) (core.Decision, error){
		"Wait":    (*core.Limiter).Wait,
		"MaxWait": (*core.Limiter).Allow,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, last := openObserved(t)
				for _, want := range []time.Duration{0, time.Minute} {
					_, err := call(l, t.Context(), check)
					require.NoError(t, err)
					assert.Equal(t, want, last.Waited)
					assert.Zero(t, last.Took)
				}

				l.ReportDenial(t.Context(), "job")
				assert.Equal(t, core.Event{Decision: core.Decision{Name: "job", Reason: core.Denied}}, *last, "a reused event keeps no times")
			})
		})
	}
}

func TestHookSeesAWaitForASlotApartFromLatency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, last := openObserved(t)
		slot := core.Check{Name: "job", Limit: core.InFlight(1)}
		release, err := l.Acquire(t.Context(), slot)
		require.NoError(t, err)
		time.AfterFunc(3*time.Second, release)

		releaseNext, err := l.Acquire(t.Context(), slot)
		require.NoError(t, err)
		defer releaseNext()
		assert.Equal(t, 3*time.Second, last.Waited)
		assert.Zero(t, last.Took)
	})
}
