package batcher

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestFullQueueRefusesAtOnce(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.serve(answerAfter(50 * ms))
		f.startEachMillisecond(maxFlights, 1)
		f.startWith(t.Context(), maxQueuedWork-1, timeout)
		last, tooMany := f.start(), f.call()

		require.ErrorIs(t, tooMany.err, ErrOverloaded)
		require.Zero(t, tooMany.took)
		require.NoError(t, last.wait().err)
		require.NoError(t, f.call().err)
		f.expectEvents(Event{Overloaded, ErrOverloaded})
	})
}

func TestCallThatTimesOutInTheQueueGivesItsRoomBack(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.serve(answerAfter(50 * ms))
		f.startEachMillisecond(maxFlights, 1)
		require.ErrorIs(t, f.startWith(t.Context(), maxQueuedWork, 20*ms).wait().err, ErrTimeout)
		require.NoError(t, f.call().err)
	})
}

func TestNewestCallsLeaveFirstWhenNotAllFit(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.serve(answerAfter(50 * ms))
		f.startEachMillisecond(maxFlights, 1)
		f.startEachMillisecond(6, flightWork/4)
		f.sleepUntil(50 * ms)
		require.Equal(t, []sentFlight{{50 * ms, []int{11, 12, 13, 14}}}, f.flights()[maxFlights:])
	})
}

func TestFloodIsOverloadAndNoOutage(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		// Eight flights of four calls, every 50 ms, serve 640 of these 1,000 calls a second.
		f.serve(answerAfter(50 * ms))
		answered := 0
		for _, r := range f.startEachMillisecond(2000, flightWork/4) {
			if r.wait().err == nil {
				answered++
			} else {
				require.ErrorIs(t, r.err, ErrOverloaded)
			}
			require.LessOrEqual(t, r.took, timeout)
		}
		require.InDelta(t, 2*640, answered, 100)
		f.sleep(time.Minute)
		f.expectEvents(Event{Overloaded, ErrOverloaded})
	})
}

func TestFloodOnADeadServerIsAnOutage(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.serve(failAfter(50*ms, ErrNotSent), hang)
		results := f.startEachMillisecond(100, flightWork/4)
		for _, r := range results[1:] {
			require.ErrorIs(t, r.wait().err, ErrTimeout)
		}
		f.expectEvents(Event{BreakerOpened, ErrTimeout})
	})
}

func TestFloodThatMakesEveryAnswerLateDoesNotOpenTheBreaker(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.serve(answerAfter(50 * ms))
		f.startEachMillisecond(maxFlights, 1)
		f.serve(answerAfter(timeout + 30*ms))
		f.startEachMillisecond(1000, flightWork/4)
		require.False(t, f.isOpen())
		require.Empty(t, f.probeTimes())
	})
}
