package redisstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

// worker sends one batch at a time. It parks between them, which keeps its
// grown stack and its buffers.
type worker struct {
	lane   *lane
	wake   chan struct{}
	client redis.UniversalClient
	hasty  redis.UniversalClient // gives up early; nil where go-redis offers no way to
	name   string                // of its receipts
	serial uint64                // of its batch
	planner
}

func newWorker(l *lane) *worker {
	w := &worker{lane: l, wake: make(chan struct{}, 1), client: l.store.cfg.Client}
	w.rename()
	return w
}

// rename leaves the last receipt alone, for a copy of its call that may still be on the way.
func (w *worker) rename() { w.name = ":r" + rand.Text()[:13] }

func (w *worker) run() {
	l := w.lane
	if c, ok := w.client.(*redis.Client); ok {
		// Clones share the user's pool, and free a connection that hangs in our time, not theirs.
		timeout := l.store.cfg.Timeout
		w.client, w.hasty = c.WithTimeout(timeout), c.WithTimeout(timeout/hastyShare)
	}
	for awake := true; awake; _, awake = <-w.wake {
		l.mu.Lock()
		l.waking--
		now := l.store.elapsed()
		for b := l.next(now); b != nil; b = l.next(now) {
			now = w.fly(b, now)
		}
		if l.store.closed.Load() {
			l.workers--
			l.mu.Unlock()
			return
		}
		l.idle = append(l.idle, w)
		l.mu.Unlock()
	}
}

// fly sends b and wakes its callers. It drops the lane's lock meanwhile.
func (w *worker) fly(b *batch, sentAt time.Duration) (now time.Duration) {
	l := w.lane
	link := linkState{quiet: sentAt - l.lastReply, rtt: l.rtt, busy: l.busy(b, sentAt)}
	l.dispatch() // the window may have grown
	l.mu.Unlock()

	ctx := batchContext{context.Background(), b.done, l.store.base.Add(b.deadline)}
	sent, err := w.send(ctx, b, link)
	now = l.store.elapsed()
	if sent > 0 && !b.probe {
		l.store.cfg.OnBatch(sent)
	}

	l.mu.Lock()
	b.returned = true
	if err == nil && sent > 0 {
		l.heard(b, sentAt, now)
	}
	var whole error
	if errors.Is(err, errTimeout) {
		err = l.whyLate(b)
		whole = err
	}
	if l.finish(b, whole) {
		if err == nil && sent == 0 && !b.probe {
			close(b.done) // it says nothing of the node
		} else {
			l.conclude(b, err, now)
		}
	}
	b.release()
	return now
}

// wrap names the node in an error of the client's.
func (l *lane) wrap(err error) error {
	// A caller must not take our deadline for its own.
	var timeout interface{ Timeout() bool }
	if errors.Is(err, errTimeout) || (errors.As(err, &timeout) && timeout.Timeout()) {
		return l.timeout()
	}
	return fmt.Errorf("headgate: redis at %s: %w", l.node, err)
}
