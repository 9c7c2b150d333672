package redisstore

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

// lane queues the calls for one node. Callers wait on its timer, so no setting
// of the user's client can hold them past the timeout.
type lane struct {
	store  *Store
	node   string
	offset atomic.Int64 // the node's clock minus ours, in microseconds; errs low

	mu       sync.Mutex
	queue    []*batch // oldest first
	flying   []*batch
	idle     []*worker
	workers  int
	waking   int // workers that were woken and have yet to take a batch
	watchdog *time.Timer
	watching bool
	pace
	breaker
}

func newLane(s *Store, node string) *lane {
	l := &lane{store: s, node: node}
	l.offset.Store(s.base.UnixMicro())
	return l
}

// submit sends ops with the next batch and waits for their outcomes.
func (l *lane) submit(ctx context.Context, j job, ops []algo.Op, keys []counter) error {
	work := weigh(ops)
	l.mu.Lock()
	if l.store.closed.Load() {
		l.mu.Unlock()
		return algo.ErrClosed
	}
	if cause := l.open; cause != nil {
		l.mu.Unlock()
		l.failed(ops, cause, nil, 0)
		return nil
	}
	w := l.lend(ctx, j)
	b := l.batchFor(j.start, work)
	index := b.add(j, ops, keys, work)
	b.refs.Add(1)
	defer b.release()
	if w != nil {
		w.tryFirst(j.start)
	} else {
		l.mu.Unlock()
	}

	if finished, err := l.await(ctx, j, b, index, ops); !finished {
		return err
	}
	if b.err != nil {
		l.failed(ops, b.err, b, index)
		return nil
	}
	r := &b.requests[index]
	switch {
	case r.err == nil:
		for i := range ops {
			ops[i].Outcome = b.ops[r.from+i].Outcome
		}
	case sentBack(r.err):
		return r.err
	default:
		l.failed(ops, r.err, b, index)
	}
	return nil
}

// await reports whether b finished before the caller's context or own deadline.
func (l *lane) await(ctx context.Context, j job, b *batch, index int, ops []algo.Op) (bool, error) {
	select {
	case <-b.done:
		return true, nil
	default:
	}
	var late <-chan time.Time
	if j.until < b.deadline-l.store.cfg.Timeout/32 {
		t := time.NewTimer(j.until - l.store.elapsed())
		defer t.Stop()
		late = t.C
	}
	cancelled := ctx.Done()
	if cancelled == nil && late == nil {
		<-b.done
		return true, nil
	}
	for {
		var err error
		select {
		case <-b.done:
			return true, nil
		case <-cancelled:
			err, cancelled = ctx.Err(), nil
		case <-late:
		}
		l.mu.Lock()
		sent := b.sent
		var cause error
		if err == nil {
			cause = l.whyLate(b)
		}
		if !sent && j.mode != algo.Settle { // a refund is worth sending even so
			b.requests[index].gone = true
		}
		l.mu.Unlock()
		switch {
		case err == nil:
			l.failed(ops, cause, b, index)
			return false, nil
		case !sent || !slices.ContainsFunc(ops, func(op algo.Op) bool { return op.Kind == algo.InFlight }):
			return false, err
		}
		// It may have taken a slot, which only its caller can free.
	}
}

// batchFor returns the batch that a call should join.
func (l *lane) batchFor(now time.Duration, work int) *batch {
	timeout, backlog := l.store.patience, false
	if n := len(l.queue); n > 0 {
		last := l.queue[n-1]
		full := last.work+work > maxWork
		// Joining an old batch would cut the call's time short.
		if !full && !last.probe && now-last.born < timeout/16 {
			return last
		}
		backlog = full || last.backlog
		now = max(now, last.born) // deadlines stay in order
	}
	b := newBatch(now, timeout)
	b.backlog = backlog
	l.queue = append(l.queue, b)
	l.dispatch()
	l.watch()
	return b
}

// dispatch wakes a worker for each queued batch that may leave now.
func (l *lane) dispatch() {
	for l.waking < len(l.queue) && l.waking+len(l.flying) < l.window() {
		if n := len(l.idle); n > 0 {
			l.idle[n-1].wake <- struct{}{}
			l.idle = l.idle[:n-1]
		} else if l.workers < maxWorkers {
			l.workers++
			l.store.workers.Go(newWorker(l).run)
		} else {
			return
		}
		l.waking++
	}
}

// next moves the oldest batch that can still make it from the queue into flight.
func (l *lane) next(now time.Duration) *batch {
	for len(l.queue) > 0 && len(l.flying) < l.window() {
		b := l.queue[0]
		// Under a flood, sending the oldest first would make every batch late.
		if b.backlog && len(l.queue) > 1 && b.deadline-now < 2*l.rtt {
			l.abort(b, algo.ErrOverloaded)
			continue
		}
		l.queue = slices.Delete(l.queue, 0, 1)
		l.flying, b.sent = append(l.flying, b), true
		return b
	}
	return nil
}

// finish takes b off the lane. Whoever gets true must close b.done.
func (l *lane) finish(b *batch, err error) bool {
	if b.finished {
		return false
	}
	b.finished, b.err = true, err
	list := &l.queue
	if b.sent {
		list = &l.flying
	}
	at := slices.Index(*list, b)
	*list = slices.Delete(*list, at, at+1)
	return true
}

// abort fails a batch that was never sent.
func (l *lane) abort(b *batch, err error) {
	l.finish(b, err)
	close(b.done)
	b.release()
}

// close waits for the batches under way, and stops the idle workers. The others stop by themselves.
func (l *lane) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for b := l.oldest(); b != nil; b = l.oldest() {
		done := b.done
		l.mu.Unlock()
		<-done
		l.mu.Lock()
	}
	for _, w := range l.idle {
		close(w.wake)
	}
	l.idle = nil
	for _, t := range []*time.Timer{l.watchdog, l.prober} {
		if t != nil {
			t.Stop()
		}
	}
}
