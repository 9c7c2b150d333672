package batcher

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestLongOutageIsReportedOnce(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		for range 2 {
			f.openBreaker()
			f.sleep(2 * time.Minute)
			f.expectEvents(Event{OutageBegan, errRefused}, Event{BreakerOpened, errRefused})
			f.serve(answerAfter(ms))
			f.sleep(time.Second)
			f.expectEvents(Event{Kind: BreakerClosed}, Event{Kind: OutageEnded})
		}
	})
}

// A client that dials again and again tells why it failed long after the calls have timed out.
func TestOutageIsReportedWithACauseThatComesLate(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.serve(failAfter(time.Second, errRefused))
		f.startEachMillisecond(3, 1)
		f.sleepUntil(time.Second - ms)
		f.expectEvents(Event{BreakerOpened, ErrTimeout})
		f.sleep(time.Minute)
		f.expectEvents(Event{OutageBegan, errRefused})
		require.ErrorIs(t, f.call().err, errRefused)
	})
}

func TestTimeoutsAreReportedOnceNoBetterCauseHasCome(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.serve(hang)
		f.startEachMillisecond(3, 1)
		f.sleepUntil(timeout + causeWait - ms)
		f.expectEvents(Event{BreakerOpened, ErrTimeout})
		f.sleep(ms)
		f.expectEvents(Event{OutageBegan, ErrTimeout})
		f.sleep(time.Minute)
		f.expectEvents()
	})
}

func TestScatteredErrorsAreOneOutage(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		for range 5 {
			f.serve(refuse, answerAfter(0))
			f.call()
			f.sleep(outageGap)
			f.call()
		}
		f.expectEvents(Event{OutageBegan, errRefused})
		f.sleep(ms)
		f.call()
		f.expectEvents(Event{Kind: OutageEnded})
	})
}

func TestShortOutagesAreReportedOnceAMinute(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		stallAt := func(at time.Duration) {
			f.sleepUntil(at)
			f.serve(answerAfter(2*timeout), answerAfter(0))
			f.call()
			f.call()
			f.sleep(causeWait)
		}
		stallAt(0)
		f.expectEvents(Event{ShortOutage, ErrTimeout})
		stallAt(58 * time.Second)
		f.expectEvents()
		stallAt(60 * time.Second)
		f.expectEvents(Event{ShortOutage, ErrTimeout})
	})
}

func TestBreakerThatClosesSoonGivesAShortOutage(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.serve(hang, hang, hang, answerAfter(ms))
		f.startEachMillisecond(3, 1)
		f.sleep(time.Minute)
		f.expectEvents(Event{BreakerOpened, ErrTimeout}, Event{Kind: BreakerClosed}, Event{ShortOutage, ErrTimeout})
	})
}

func TestOverloadIsReportedOnceAMinute(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.serve(answerAfter(0))
		overloadAt := func(at time.Duration) {
			f.sleepUntil(at)
			f.startWith(t.Context(), maxQueuedWork+1, timeout)
		}
		overloadAt(0)
		f.expectEvents(Event{Overloaded, ErrOverloaded})
		overloadAt(time.Minute - ms)
		f.expectEvents()
		overloadAt(time.Minute)
		f.expectEvents(Event{Overloaded, ErrOverloaded})
	})
}

func TestCloseReportsTimeoutsThatWereWaitingForACause(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.serve(hang)
		f.call()
		f.expectEvents()
		f.batcher.Close()
		f.expectEvents(Event{OutageBegan, ErrTimeout})
	})
}

func TestBlockedNotifyDelaysNoCall(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		release := make(chan struct{})
		defer close(release)
		f.batcher.cfg.Notify = func(Event) { <-release }

		// Each outage gives four events, so these are more than may wait.
		for range maxEvents/4 + 2 {
			f.openBreaker()
			require.Zero(t, f.call().took)
			f.serve(answerAfter(ms))
			f.sleep(300 * ms)
			r := f.call()
			require.NoError(t, r.err)
			require.Equal(t, ms, r.took)
		}
	})
}

func TestFlappingBreakerIsNotReportedEachTime(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		for range 20 {
			f.openBreaker()
			f.serve(answerAfter(ms))
			f.sleep(3 * probeInterval)
			require.False(t, f.isOpen())
		}
		f.sleep(outageGap)
		f.call()
		f.mu.Lock()
		defer f.mu.Unlock()
		logged := slices.DeleteFunc(f.heard, func(e Event) bool { return e.Kind == BreakerOpened || e.Kind == BreakerClosed })
		began, ended := Event{OutageBegan, errRefused}, Event{Kind: OutageEnded}
		require.Equal(t, []Event{began, ended, began, ended}, logged)
	})
}

func TestLateAnswerMakesAnOutageAShortOne(t *testing.T) {
	simulate(t, func(_ *testing.T, f *fixture) {
		f.serve(answerAfter(2 * timeout))
		f.call()
		f.sleep(2 * causeWait)
		f.expectEvents(Event{ShortOutage, ErrTimeout})
	})
}

func TestRejectionIsReportedAndOpensNoBreaker(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.serve(failAfter(ms, Rejection{errRefused}))
		for range 2 * failuresToOpen {
			f.call()
		}
		require.False(t, f.isOpen())
		f.expectEvents(Event{OutageBegan, errRefused})
	})
}
