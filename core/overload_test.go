package core_test

import (
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
)

var builtInPolicies = map[string]core.FailurePolicy{
	"FailOpen":   core.FailOpen,
	"FailLocal":  core.FailLocal,
	"FailClosed": core.FailClosed,
}

// heavyChecks is as many checks as one call can bring, so that few calls make an overload.
func heavyChecks(limit core.Limit) []core.Check {
	checks := make([]core.Check, core.MaxChecks)
	for i := range checks {
		checks[i] = core.Check{Name: strconv.Itoa(i), Limit: limit}
	}
	return checks
}

// overflow counts the calls that Redis did not decide.
type overflow struct{ admitted, overLimit, unavailable, otherCause atomic.Int64 }

func (o *overflow) add(d core.Decision) {
	switch {
	case d.StoreErr == nil:
	case !errors.Is(d.StoreErr, core.ErrOverloaded):
		o.otherCause.Add(1)
	case d.Allowed:
		o.admitted.Add(1)
	case d.Reason == core.OverLimit:
		o.overLimit.Add(1)
	default:
		o.unavailable.Add(1)
	}
}

func (o *overflow) total() int64 {
	return o.admitted.Load() + o.overLimit.Load() + o.unavailable.Load()
}

// assertHandled checks that the policy decided the overflow, and that it was reported as no outage.
func (o *overflow) assertHandled(t *testing.T, l watched, policy core.FailurePolicy) {
	t.Helper()
	t.Logf("overloaded: %d admitted, %d over the limit, %d unavailable; %d failed for another cause",
		o.admitted.Load(), o.overLimit.Load(), o.unavailable.Load(), o.otherCause.Load())
	require.Positive(t, o.total(), "no call got ErrOverloaded")
	assert.Zero(t, o.otherCause.Load(), "calls with another StoreErr")
	if policy == core.FailClosed {
		assert.Equal(t, o.total(), o.unavailable.Load())
	} else {
		assert.Zero(t, o.unavailable.Load(), "only FailClosed turns away a caller with room")
	}
	if policy == core.FailOpen {
		assert.Equal(t, o.total(), o.admitted.Load())
	}
	assert.Eventually(t, func() bool { return l.logLines() > 0 }, 2*logDelay, poll, "an overload is logged")
	l.recovers(tenAnHour)
	assert.Zero(t, l.opened.Load(), "an overload is no outage")
}

// Replies are held back until the queue has overflowed, so the speed of the
// machine plays no part. It is not parallel, because it measures the heap.
func TestCalmWhenTheQueueIsFull(t *testing.T) {
	// A call is 192 units of work. 100,000 may wait and about 16,000 are on the wire, which makes some 600 calls.
	const calls, mostWaiting = 1500, 750
	const limit = 100
	for name, policy := range builtInPolicies {
		t.Run(name, func(t *testing.T) {
			f := startFaulty(t)
			client := clientWith(t, &redis.Options{Addr: f.Addr, ReadTimeout: time.Minute})
			l := openWatched(t, core.Config{Redis: client, Timeout: time.Minute, OnFailure: policy})
			checks := heavyChecks(core.SlidingLog(limit, day))
			require.NoError(t, l.peek(checks...).StoreErr)
			before := heap()

			f.Hold()
			var got overflow
			var callers sync.WaitGroup
			for range calls {
				callers.Go(func() { got.add(l.allow(checks...)) })
			}
			assert.Eventually(t, func() bool { return got.total() >= calls-mostWaiting }, eventually, poll,
				"calls that do not fit are answered without Redis")
			whileFull := heap() - before
			f.Heal()
			callers.Wait()

			got.assertHandled(t, l, policy)
			if policy == core.FailLocal {
				assert.EqualValues(t, limit, got.admitted.Load(), "a flood is no way round the local limit")
			}
			assert.EqualValues(t, limit, l.peek(checks[0]).Used, "Redis decided the calls that did fit")
			t.Logf("the full queue took %d MB", whileFull>>20)
			assert.Less(t, whileFull, 100<<20)
			assert.Less(t, heap()-before, 20<<20, "the memory is given back")
		})
	}
}
