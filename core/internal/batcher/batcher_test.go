package batcher

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestLoneCallLeavesAtOnce(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.serve(answerAfter(3 * ms))
		r := f.call()
		require.NoError(t, r.err)
		require.Equal(t, 3*ms, r.took)
		require.Equal(t, []sentFlight{{0, []int{1}}}, f.flights())
	})
}

func TestCallsThatWaitLeaveTogether(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		const trip = 200 * time.Microsecond
		f.serve(answerAfter(trip))
		f.start()
		f.start()
		f.startWith(t.Context(), 1, timeout/2) // another deadline, and so another batch
		require.Equal(t, 2*trip, f.call().took)
		require.Equal(t, []sentFlight{{0, []int{1}}, {trip, []int{2, 3, 4}}}, f.flights())
	})
}

func TestEnoughWorkDoesNotWaitForAQuickTrip(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.serve(answerAfter(200 * time.Microsecond))
		f.start()
		f.startWith(t.Context(), worthSending-1, timeout)
		require.Len(t, f.flights(), 1)
		f.start()
		require.Equal(t, []sentFlight{{0, []int{1}}, {0, []int{2, 3}}}, f.flights())
	})
}

func TestFlightsAreSpreadOverASlowLink(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		const trip = 80 * ms
		f.serve(answerAfter(trip))
		f.call() // so that the round trip is known
		results := f.startEachMillisecond(500, 1)

		// The first flights leave in a bunch. After two round trips, no call waits for over an eighth of one.
		for _, r := range results[160:] {
			require.NoError(t, r.wait().err)
			require.LessOrEqual(t, r.took, trip+trip/8)
		}
		f.expectEvents()
	})
}

func TestAtMostEightFlightsAreUnderWay(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.serve(answerAfter(50 * ms))
		f.startEachMillisecond(11, 1)
		f.sleepUntil(49 * ms)
		require.Len(t, f.flights(), 8)
		f.sleepUntil(50 * ms)
		require.Equal(t, []sentFlight{{50 * ms, []int{9, 10, 11}}}, f.flights()[8:])
	})
}

func TestCallTimesOutAtItsPatience(t *testing.T) {
	for _, patience := range []time.Duration{timeout, 37 * ms, step} {
		simulate(t, func(t *testing.T, f *fixture) {
			f.serve(hang)
			r := f.startWith(t.Context(), 1, patience).wait()
			require.ErrorIs(t, r.err, ErrTimeout)
			require.Equal(t, patience, r.took)
			require.Zero(t, r.left)
		})
	}
}

// Some of these calls are sent and some stay queued. The clock moves in steps, so each may lose up to one.
func TestCallsAmongOthersNeverTimeOutLate(t *testing.T) {
	for _, patience := range []time.Duration{timeout, 37 * ms} {
		simulate(t, func(t *testing.T, f *fixture) {
			f.serve(hang)
			var results []*result
			for range 10 {
				results = append(results, f.startWith(t.Context(), 1, patience))
				f.sleep(ms)
			}
			for _, r := range results {
				require.ErrorIs(t, r.wait().err, ErrTimeout)
				require.LessOrEqual(t, r.took, patience)
				require.Greater(t, r.took, patience-step)
			}
		})
	}
}

func TestImpatientCallLeavesItsFlightToTheOthers(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.serve(answerAfter(0), answerAfter(50*ms))
		f.call()
		f.start()
		impatient, patient := f.startWith(t.Context(), 1, 30*ms), f.start()

		require.ErrorIs(t, impatient.wait().err, ErrTimeout)
		require.Equal(t, 30*ms, impatient.took)
		require.NoError(t, patient.wait().err)
		require.Equal(t, []int{3, 4}, f.flights()[2].calls)
	})
}

func TestShortPatienceIsNotTheServersFailure(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.serve(answerAfter(100 * ms))
		for range 10 {
			require.ErrorIs(t, f.startWith(t.Context(), 1, 20*ms).wait().err, ErrTimeout)
		}
		require.False(t, f.isOpen())
	})
}

func TestAnsweredCallLearnsHowMuchPatienceIsLeft(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.serve(answerAfter(3*step + ms))
		require.Equal(t, timeout-3*step, f.call().left)
	})
}

func TestCancelledCallsCountForNothing(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.serve(answerAfter(50 * ms))
		for range 10 {
			ctx, cancel := context.WithCancel(t.Context())
			r := f.startWith(ctx, 1, timeout)
			f.sleep(5 * ms)
			cancel()
			require.ErrorIs(t, r.wait().err, context.Canceled)
			require.Equal(t, 5*ms, r.took)
		}
		f.sleep(time.Minute)
		require.NoError(t, f.call().err)
		f.expectEvents()
	})
}

func TestFlightThatWasNotSentCountsForNothing(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.serve(refuse, refuse, failAfter(0, ErrNotSent), refuse)
		for range 3 {
			f.call()
		}
		require.False(t, f.isOpen(), "it is no failure")
		f.call()
		require.True(t, f.isOpen(), "it is no success")
	})
}

func TestLateFlightIsLeftToFinish(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		ended := make(chan error, 1)
		f.serve(func(ctx context.Context) error {
			ended <- answerAfter(5 * time.Second)(ctx)
			return nil
		}, answerAfter(ms))

		require.ErrorIs(t, f.call().err, ErrTimeout)
		require.Equal(t, ms, f.call().took, "the next call does not wait for it")
		require.NoError(t, <-ended)
		require.Equal(t, 5*time.Second, f.now())
	})
}

func TestAtMostSixteenSendersWaitForAServerThatHangs(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.serve(failAfter(time.Minute, errRefused))
		f.startEachMillisecond(20, 1)
		f.sleep(50 * time.Second)
		require.Len(t, f.flights(), 16)

		// Once they are free, the same senders find that the server is back.
		f.serve(answerAfter(ms))
		f.sleep(20 * time.Second)
		require.NoError(t, f.call().err)
		require.Equal(t, 16, f.senderCount())
	})
}

// A pause of the process cannot be staged on a fake clock, so this plays the watchdog's part.
func TestOnlyTheTimeThatTheWatchdogCountsEndsACall(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.batcher.watching = make(chan struct{}) // keeps the real watchdog from starting
		defer f.batcher.tick(timeout)
		f.serve(answerAfter(10 * time.Second))
		r := f.start()
		for range steps - 1 {
			f.sleep(500 * ms)
			f.batcher.tick(step)
		}
		require.NoError(t, r.wait().err)
		require.Equal(t, step, r.left)
		f.expectEvents()
	})
}

// This test is on the real clock. Holding the lock stops the watchdog, as a pause of the process would.
// A slow machine only makes the pause longer.
func TestWatchdogDoesNotCountAPause(t *testing.T) {
	const pause = 300 * ms
	f := &fixture{t: t}
	f.serve(hang)
	b := New(Config[int]{Timeout: timeout, NewSender: f.newSender, Notify: f.notify})
	defer b.Close()

	began := time.Now()
	waiting, err := b.add(1, 1, timeout)
	require.NoError(t, err)
	b.mu.Lock()
	left := waiting.deadline - b.now
	time.Sleep(pause)
	b.mu.Unlock()
	<-waiting.done

	// The sleep that was under way and the one after it may each have counted a little of the pause.
	require.GreaterOrEqual(t, time.Since(began), pause+left-2*(step+timerSlack))
}

func TestCloseLetsCallsFinishOrTimeOut(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.serve(hang, answerAfter(30*ms))
		stuck, queued := f.start(), f.start()
		closed := make(chan time.Duration, 1)
		go func() {
			f.batcher.Close()
			closed <- f.now()
		}()
		f.sleep(ms)

		require.ErrorIs(t, f.call().err, ErrClosed)
		require.NoError(t, queued.wait().err)
		require.ErrorIs(t, stuck.wait().err, ErrTimeout)
		require.Equal(t, timeout, <-closed)
	})
}

func TestCloseStopsTheProbes(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.openBreaker()
		f.batcher.Close()
		require.LessOrEqual(t, f.now(), step)
		f.sleep(time.Second)
		require.Empty(t, f.probeTimes())
	})
}

func TestCloseWaitsOneTimeoutForASenderThatIgnoresIt(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		release := make(chan error)
		defer close(release)
		f.serve(func(context.Context) error { return <-release })
		f.call()
		f.batcher.Close()
		require.InDelta(t, 2*timeout, f.now(), float64(step))
	})
}
