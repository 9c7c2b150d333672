package batcher

import (
	"errors"
	"time"
)

const (
	// failuresToOpen in a row tell a failing server from one bad connection.
	failuresToOpen = 3
	// probesToClose in a row tell a server that is back from a slow one that was lucky.
	probesToClose = 2
	// probeInterval is the pause before each probe, which brings the calls back well within a second.
	probeInterval = 100 * time.Millisecond
)

// breaker is closed or open. While it is open, calls fail at once and only probes are sent, so
// that no caller waits to find out whether the server is back. The zero breaker is closed.
type breaker struct {
	cause      error // of the failures, while there are any
	failures   int   // since the breaker closed, or since the last success before it opened
	goodProbes int   // in a row
	probeAt    time.Duration
	// answeredLate is set if the server has answered since the last failure, though not in time.
	answeredLate bool
}

func (b *breaker) isOpen() bool { return b.failures >= failuresToOpen }

// isFailing reports whether the breaker is open or on the way there.
func (b *breaker) isFailing() bool { return b.failures > 0 }

// seemsDown reports whether failures are going on, as opposed to a stall that has passed.
func (b *breaker) seemsDown() bool { return b.isOpen() || (b.isFailing() && !b.answeredLate) }

func (b *breaker) probeIsDue(now time.Duration) bool { return now >= b.probeAt }

// fail counts a failure, and reports whether it opened the breaker.
func (b *breaker) fail(now time.Duration, err error) (opened bool) {
	b.explain(err)
	b.failures++
	b.answeredLate = false
	b.goodProbes = 0
	b.probeAt = now + probeInterval
	return b.failures == failuresToOpen
}

// explain keeps the best cause. A timeout says less than any other error.
func (b *breaker) explain(err error) {
	if b.cause == nil || !errors.Is(err, ErrTimeout) {
		b.cause = err
	}
}

// succeed counts an answer that came in time, and reports whether it closed the breaker.
// Only probes close it, since a call may need less of the server than the calls that failed.
func (b *breaker) succeed(now time.Duration, probe bool) (closed bool) {
	if b.isOpen() && probe {
		b.goodProbes++
		b.probeAt = now + probeInterval
	}
	closed = b.goodProbes >= probesToClose
	if closed || !b.isOpen() {
		*b = breaker{}
	}
	return closed
}
