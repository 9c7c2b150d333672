package redisstore

import (
	"context"
	"crypto/rand"
	"errors"
	"runtime"
	"time"

	"github.com/redis/go-redis/v9"
)

// worker sends one batch at a time. Its goroutine parks between them, which
// keeps its grown stack and its buffers.
type worker struct {
	lane    *lane
	wake    chan struct{}
	client  redis.UniversalClient
	hasty   redis.UniversalClient // gives up after lane.haste; nil where go-redis offers no way to
	name    string                // of its receipts
	serial  uint64                // of its batch
	checkAt time.Duration         // when to check the ACL rights next
	flight
	planner
}

func newWorker(l *lane) *worker {
	w := &worker{lane: l, wake: make(chan struct{}, 1), client: l.store.cfg.Client}
	// A negative ReadTimeout marks connections that take no deadlines.
	if c, ok := w.client.(*redis.Client); ok && c.Options().ReadTimeout >= 0 {
		// Clones share the user's pool, and free a connection that hangs in our time, not theirs.
		w.client, w.hasty = c.WithTimeout(l.store.cfg.Timeout), c.WithTimeout(l.haste())
	}
	w.rename()
	return w
}

// rename leaves the last receipt alone, for a copy of its call that may still be on the way.
func (w *worker) rename() { w.name = ":r" + rand.Text()[:13] }

func (w *worker) run() {
	l := w.lane
	for awake := true; awake; _, awake = <-w.wake {
		if w.batch != nil { // a caller began it
			w.persist()
		}
		l.mu.Lock()
		if w.batch != nil {
			w.land()
		}
		for {
			if l.crowded && (len(l.queue) == 0 || l.queue[0].work < worthSending) {
				// Callers that are ready to run would otherwise just miss the batch.
				l.mu.Unlock()
				runtime.Gosched()
				l.mu.Lock()
			}
			l.waking--
			if !w.board(l.store.elapsed()) {
				break
			}
			l.mu.Unlock()
			w.send()
			l.mu.Lock()
			w.land()
		}
		parked := w.park()
		l.mu.Unlock()
		if !parked {
			return
		}
	}
}

// park lists w as idle, unless the store has closed.
func (w *worker) park() bool {
	l := w.lane
	if l.store.closed.Load() {
		l.workers--
		return false
	}
	l.idle = append(l.idle, w)
	return true
}

// board takes the next batch, if one may leave.
func (w *worker) board(now time.Duration) bool {
	l := w.lane
	b := l.next(now)
	if b == nil {
		return false
	}
	w.flight = flight{batch: b, leftAt: now, quiet: now - l.lastReply, rtt: l.rtt, busy: l.busy(b, now), todo: w.todo[:0]}
	l.dispatch() // the window may have grown
	return true
}

// land wakes the callers of w's batch, and counts w as about to take another.
// It drops the lane's lock meanwhile.
func (w *worker) land() {
	l, b, err := w.lane, w.batch, w.err
	now := l.store.elapsed()
	w.batch, b.returned = nil, true
	l.waking++
	if w.served {
		err = nil
	}
	if err == nil && w.sent > 0 {
		l.heard(b, w.leftAt, now)
	}
	var whole error
	if errors.Is(err, errTimeout) {
		err = l.whyLate(b)
		whole = err
	}
	if l.finish(b, whole) {
		if err == nil && w.sent == 0 && !b.probe {
			close(b.done) // it says nothing of the node
		} else {
			l.conclude(b, err, now)
		}
	}
	b.release()
}

// lend returns an idle worker for a lone caller to use, or nil. Waking its
// goroutine and being woken in turn would add half to a quick round trip.
func (l *lane) lend(ctx context.Context, j job) *worker {
	n := len(l.idle)
	if n == 0 || l.idle[n-1].hasty == nil || l.crowded || l.failures > 0 || l.oldest() != nil ||
		j.until-j.start < l.store.patience || !l.quick(l.rtt) || l.store.grainFor(j.solo) != anyKeys {
		return nil
	}
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < l.store.cfg.Timeout {
		return nil
	}
	w := l.idle[n-1]
	l.idle = l.idle[:n-1]
	l.waking++
	return w
}

// tryFirst makes the first attempt on the caller's goroutine, in haste so that
// the caller is soon free again. If that is not the end, w's goroutine carries on.
// It is called with the lane's lock, and drops it.
func (w *worker) tryFirst(now time.Duration) {
	l := w.lane
	l.waking--
	w.board(now)
	l.mu.Unlock()

	w.begin(anyKeys, nil)
	w.attempt(w.context(), w.hasty)
	if len(w.todo) > 0 {
		w.wake <- struct{}{}
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	w.land()
	l.waking--
	if !w.park() {
		close(w.wake)
	}
	l.dispatch()
}

// haste is how long an attempt gets if it can be made again on another connection.
func (l *lane) haste() time.Duration { return min(l.store.cfg.Timeout/5, 25*time.Millisecond) }

// quick reports whether a round trip is well within haste.
func (l *lane) quick(rtt time.Duration) bool { return rtt > 0 && 4*rtt < l.haste() }
