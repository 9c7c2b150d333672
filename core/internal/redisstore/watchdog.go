package redisstore

import (
	"fmt"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

// whyLate tells a flood from a failure: Redis kept answering, and there was too much to send.
func (l *lane) whyLate(b *batch) error {
	if b.backlog && l.lastReply > b.born {
		return algo.ErrOverloaded
	}
	return l.timeout()
}

func (l *lane) timeout() error {
	return fmt.Errorf("headgate: redis at %s: %w of %v", l.node, errTimeout, l.store.cfg.Timeout)
}

// oldest is the batch with the nearest deadline.
func (l *lane) oldest() *batch {
	if len(l.flying) > 0 {
		return l.flying[0]
	}
	if len(l.queue) > 0 {
		return l.queue[0]
	}
	return nil
}

// watch arms the lane's one timer. It is not moved when a batch finishes, so a
// busy lane touches it a few times a second.
func (l *lane) watch() {
	b := l.oldest()
	if l.watching || b == nil {
		return
	}
	l.watching = true
	arm(&l.watchdog, b.deadline-l.store.elapsed(), l.expire)
}

// arm sets a timer that is made on first use, and always runs f.
func arm(timer **time.Timer, wait time.Duration, f func()) {
	if *timer == nil {
		*timer = time.AfterFunc(wait, f)
	} else {
		(*timer).Reset(wait)
	}
}

// expire fails the batches whose time is up.
func (l *lane) expire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for b := l.oldest(); b != nil && b.deadline <= l.store.elapsed(); b = l.oldest() {
		if b.sent {
			b.refs.Add(1) // its worker may release the lane's reference meanwhile
		}
		err := l.whyLate(b)
		l.finish(b, err)
		l.conclude(b, err, b.deadline)
		b.release()
	}
	l.watching = false
	l.dispatch()
	l.watch()
}
