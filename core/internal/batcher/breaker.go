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
	// probeInterval is the pause before each probe.
	probeInterval = 100 * time.Millisecond
)

// breaker is closed or open. While it is open, calls fail at once and only probes are sent, so
// that no caller waits to find out whether the server is back. The zero breaker is closed.
type breaker struct {
	open       bool
	cause      error // of the failures, while there are any
	failures   int   // in a row
	goodProbes int   // in a row
	probeAt    time.Duration
	// answeredLate is set if the server has answered since the last failure, though not in time.
	answeredLate bool
}

func (k *breaker) isOpen() bool { return k.open }

// isFailing reports whether the breaker is open or on the way there.
func (k *breaker) isFailing() bool { return k.failures > 0 }

// seemsDown reports whether failures are going on, as opposed to a stall that has passed.
func (k *breaker) seemsDown() bool { return k.open || (k.isFailing() && !k.answeredLate) }

func (k *breaker) probeIsDue(now time.Duration) bool { return now >= k.probeAt }

// fail counts a failure, and reports whether it opened the breaker.
func (k *breaker) fail(now time.Duration, err error) (opened bool) {
	k.explain(err)
	k.failures++
	k.answeredLate = false
	k.goodProbes = 0
	k.probeAt = now + probeInterval
	opened = !k.open && k.failures >= failuresToOpen
	k.open = k.open || opened
	return opened
}

// explain keeps the best cause. A timeout says less than any other error.
func (k *breaker) explain(err error) {
	if k.cause == nil || !errors.Is(err, ErrTimeout) {
		k.cause = err
	}
}

// succeed counts an answer that came in time, and reports whether it closed the breaker.
// Only probes close it, since a call may need less of the server than the calls that failed.
func (k *breaker) succeed(now time.Duration, probe bool) (closed bool) {
	if k.open && probe {
		k.goodProbes++
		k.probeAt = now + probeInterval
	}
	closed = k.open && k.goodProbes >= probesToClose
	if closed || !k.open {
		*k = breaker{}
	}
	return closed
}
