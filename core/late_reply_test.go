package core_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
)

// lateCall is a call that Redis charges in time, but whose caller leaves before the reply.
type lateCall struct {
	cfg      core.Config
	hangsUp  bool
	admitted bool
	// usedUpHere adds a check that the limiter remembers as used up, while Redis has room for it.
	usedUpHere bool
}

func TestCalmAfterALateReply(t *testing.T) {
	parallelUnlessFullScale(t)
	for name, call := range map[string]lateCall{
		"FailOpen admits":     {cfg: core.Config{OnFailure: core.FailOpen}, admitted: true},
		"FailLocal admits":    {cfg: core.Config{OnFailure: core.FailLocal}, admitted: true},
		"FailLocal refuses":   {cfg: core.Config{OnFailure: core.FailLocal}, usedUpHere: true},
		"FailClosed refuses":  {cfg: core.Config{OnFailure: core.FailClosed}},
		"the caller hangs up": {cfg: core.Config{Timeout: patient}, hangsUp: true},
	} {
		t.Run(name, func(t *testing.T) {
			parallelUnlessFullScale(t)
			call.run(t)
		})
	}
}

func (call lateCall) run(t *testing.T) {
	const cost = 2
	slots := core.Check{Name: "slots", Limit: core.InFlight(10)}
	counters := []core.Check{{Name: "quota", Cost: cost, Limit: core.Quota(10, core.Year).AnchoredAt(time.Now().Add(-day))}}
	for name, algorithm := range algorithms {
		counters = append(counters, core.Check{Name: name, Cost: cost, Limit: algorithm(10, 365*day)})
	}
	checks := append(slices.Clone(counters), slots)

	f := startFaulty(t)
	call.cfg.Redis = f.client
	l := openWatched(t, call.cfg)
	observer := open(t, core.Config{Redis: f.server.Client()}, nil)
	assertUsed := func(t assert.TestingT, want int64) {
		for _, check := range counters {
			assert.Equal(t, want, observer.peek(check).Used, check.Name)
		}
	}
	// An earlier charge loads the script, and would show a refund that is made twice.
	l.recovers(slots)
	l.reserve(checks...).Release()
	assertUsed(t, cost)

	if call.usedUpHere {
		once := core.Check{Name: "once", Limit: core.FixedWindow(1, day)}
		l.allow(once)
		require.NoError(t, observer.Reset(ctx, once))
		checks = append(checks, once)
	}

	f.Hold()
	callCtx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	var caller sync.WaitGroup
	defer caller.Wait()
	caller.Go(func() { call.reserve(callCtx, l, checks) })
	require.Eventually(t, func() bool { return observer.peek(slots).Used == 1 }, eventually, poll, "Redis never ran the call")
	if call.hangsUp {
		hangUp()
	}
	caller.Wait()
	f.Heal()

	want := int64(cost)
	if call.admitted {
		want += cost
	}
	// The wait is shorter than a lease, so the slot cannot simply expire.
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Zero(t, observer.peek(slots).Used, "slots held")
		assertUsed(t, want)
	}, 5*time.Second, 5*poll)

	// Close pays what the limiter thinks it owes, which would show a second charge.
	l.recovers(slots)
	require.NoError(t, l.Close())
	assertUsed(t, want)
}

func (call lateCall) reserve(ctx context.Context, l watched, checks []core.Check) {
	r, err := l.Reserve(ctx, checks...)
	if call.hangsUp {
		assert.ErrorIs(l.t, err, context.Canceled)
		return
	}
	if assert.NoError(l.t, err) {
		assert.Error(l.t, r.Decision.StoreErr)
		assert.Equal(l.t, call.admitted, r.Decision.Allowed)
		r.Release()
	}
}
