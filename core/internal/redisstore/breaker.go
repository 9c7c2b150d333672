package redisstore

import (
	"errors"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

const (
	failuresToOpen = 3
	probeInterval  = 100 * time.Millisecond
	// Failures closer together than this are one outage, and one log line.
	outageGap = 10 * time.Second
)

// breaker is a lane's view of its node's health. While it is open, calls fail
// at once and only probes are sent, so no caller pays for finding out.
type breaker struct {
	open     error // the cause, while open
	failures int   // batches in a row
	logged   bool
	failedAt time.Duration
	suspect  suspect
	prober   *time.Timer
}

// suspect is what a probe asks for: a counter of a batch that failed.
type suspect struct {
	op  algo.Op
	key counter
}

// culprit picks a sorted set if b has one, since those need the most rights.
// It reads only what a worker never writes.
func culprit(b *batch) suspect {
	at := 0
	for i := range b.ops {
		if b.ops[i].Kind >= algo.Log {
			at = i
		}
	}
	return suspect{algo.Op{Spec: b.ops[at].Spec, Cost: 1}, b.keys[at]}
}

// conclude counts a finished batch for or against the node, and wakes its
// callers. It drops the lock for the log and the hook, which come first.
func (l *lane) conclude(b *batch, err error, now time.Duration) {
	was := l.open
	var logDown, logUp bool
	switch {
	case errors.Is(err, algo.ErrOverloaded): // not Redis's doing
	case err != nil:
		logDown = !l.logged
		l.logged, l.failedAt, l.suspect = true, now, culprit(b)
		if l.failures++; l.failures >= failuresToOpen {
			l.open = err
			for len(l.queue) > 0 {
				l.abort(l.queue[0], err)
			}
		}
	case b.probe || was == nil: // only a probe closes it: a read can succeed where writes fail
		l.open, l.failures = nil, 0
		logUp = l.logged && (b.probe || now-l.failedAt > outageGap)
		l.logged = l.logged && !logUp
	}
	open := l.open
	if open != nil && !l.store.closed.Load() {
		arm(&l.prober, probeInterval, l.probe)
	}

	l.mu.Unlock()
	defer l.mu.Lock()
	defer close(b.done)
	cfg := &l.store.cfg
	if err != nil && !errors.Is(err, algo.ErrOverloaded) {
		l.store.reloadSlots()
	}
	if logDown {
		cfg.Logger().Error("headgate: Redis is failing, so the failure policy decides",
			"node", l.node, "cause", errors.Unwrap(err), "fix", remedy(err, cfg.Prefix))
	}
	if logUp {
		cfg.Logger().Info("headgate: Redis is back", "node", l.node)
	}
	if (was == nil) != (open == nil) {
		cfg.OnHealth(l.node, open)
	}
}

// probe sends a Peek that writes its receipt, and so meets all that a Take would.
func (l *lane) probe() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open == nil || l.store.closed.Load() {
		return
	}
	b := l.batchFor(l.store.elapsed(), maxWork)
	b.probe, b.backlog = true, false
	b.add(job{mode: algo.Peek}, []algo.Op{l.suspect.op}, []counter{l.suspect.key}, 1)
}
