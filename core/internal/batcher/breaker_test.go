package batcher

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestBreakerOpensAfterThreeFailuresInARow(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.serve(refuse, refuse, answerAfter(0), refuse)
		for range 6 {
			// The Sender leaves a flight's error in its calls, so Do has none to return.
			require.NoError(t, f.call().err)
		}
		r := f.call()
		require.ErrorIs(t, r.err, errRefused)
		require.Zero(t, r.took)
		require.Len(t, f.flights(), 6)
	})
}

func TestOpeningFailsQueuedCallsAtOnceWithTheBestCause(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.serve(refuse, hang)
		f.call()
		f.startEachMillisecond(8, 1)
		f.sleepUntil(timeout - 5*ms)
		queued := f.startWith(t.Context(), maxQueuedWork, timeout).wait()

		// The last failures were timeouts, but the first says more.
		require.ErrorIs(t, queued.err, errRefused)
		require.Equal(t, 5*ms, queued.took)

		f.serve(answerAfter(0))
		f.sleep(time.Second)
		require.NoError(t, f.call().err, "the queue has all of its room again")
	})
}

func TestBreakerClosesAfterTwoGoodProbesInARow(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.openBreaker()
		f.serve(answerAfter(0), refuse, answerAfter(0))
		f.sleepUntil(399 * ms)
		require.ErrorIs(t, f.call().err, errRefused)
		f.sleepUntil(400 * ms)
		require.NoError(t, f.call().err)

		f.sleep(time.Second)
		require.Equal(t, []time.Duration{100 * ms, 200 * ms, 300 * ms, 400 * ms}, f.probeTimes())
	})
}

func TestLateProbeIsNoGoodProbe(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.openBreaker()
		quick, late := answerAfter(0), answerAfter(timeout+ms)
		f.serve(quick, late, quick, late)
		f.sleep(5 * time.Second)
		require.True(t, f.isOpen())
		f.expectEvents(Event{OutageBegan, errRefused}, Event{BreakerOpened, errRefused})
	})
}

func TestAnswersToEarlierCallsAreNoProbes(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.serve(answerAfter(50*ms), answerAfter(50*ms), refuse)
		results := f.startEachMillisecond(5, 1)
		require.NoError(t, results[1].wait().err)
		require.True(t, f.isOpen())
	})
}

func TestBadConnectionsBesideAnsweredFlightsDoNotOpenTheBreaker(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.serve(hang, hang, hang, answerAfter(ms))
		results := f.startEachMillisecond(4, 1)
		require.ErrorIs(t, results[0].wait().err, ErrTimeout)
		require.NoError(t, results[3].wait().err)
		f.sleep(time.Minute)
		f.expectEvents(Event{ShortOutage, ErrTimeout})
	})
}

func TestBreakerOpensWhenEverySenderIsStuck(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		for range 15 {
			f.serve(hang, answerAfter(0))
			f.startEachMillisecond(2, 1)[0].wait()
		}
		f.serve(hang)
		f.call()
		require.False(t, f.isOpen())

		// No sender is left, so these time out in the queue.
		f.call()
		f.call()
		require.True(t, f.isOpen())
	})
}
