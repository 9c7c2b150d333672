// Package batcher queues the calls for one server, sends those that wait together, and bounds
// how long any of them waits. It does not know what a call is, or how one is sent.
//
// Calls that share a deadline form a batch. A batch is queued, then part of a flight, and then over.
// It is over when its flight finishes or its deadline passes, whichever comes first.
//
// A flight is the batches that one sender takes at one time (flight.go). A watchdog ends batches at their deadline, and
// counts a flight as late after the timeout (watch.go). Failures open the breaker (breaker.go), and are reported (report.go).
//
// One mutex guards a Batcher and all of its batches and flights. A method whose name ends in Locked
// needs it, and never releases it. No code from outside this package runs while it is held.
package batcher

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/headgate/headgate/core/internal/background"
)

const (
	// batchWork is the most work in a batch. It is small, so that a flight can be filled closely.
	batchWork = 512
	// maxQueuedWork bounds memory. It is about what a healthy server does in a quarter of a second.
	maxQueuedWork = 100_000
)

// The reasons why a call gets no answer, besides its context and the error that opened the breaker.
var (
	ErrTimeout    = errors.New("no answer within the timeout")
	ErrOverloaded = errors.New("more calls than the server can answer in time")
	ErrClosed     = errors.New("the batcher is closed")
)

// Config is what a Batcher needs.
type Config[T any] struct {
	// Timeout is how long the server may take over a flight before that counts as a failure.
	Timeout time.Duration
	// NewSender is called for each goroutine that sends.
	NewSender func() Sender[T]
	// Notify gets events in order, on a goroutine of its own, so it may be slow.
	Notify func(Event)
}

// Batcher sends calls of type T to one server. It is safe for concurrent use.
type Batcher[T any] struct {
	cfg        Config[T]
	ctx        context.Context // ends at Close
	cancel     context.CancelFunc
	goroutines sync.WaitGroup

	mu         sync.Mutex
	closed     bool
	queue      []*batch[T] // oldest first
	queuedWork int
	flights    []*Flight[T] // those under way that are not late yet
	senders    senders
	answers    answers
	breaker    breaker
	reporter   reporter
	events     chan Event // to the goroutine that calls Notify; nil before the first event

	// now is the clock of all deadlines: the time for which the process has been able to run. It moves only
	// on the watchdog's ticks, so the calls between two ticks get the same deadline, and can share a batch.
	now time.Duration
	// watching is closed when the watchdog stops, and nil while there is none.
	watching chan struct{}
}

// batch is calls that share a deadline and a channel, so that a call needs no timer.
type batch[T any] struct {
	calls         []T
	work          int
	deadline      time.Duration
	answersBefore answers // as of its first call
	// crowded is set if a flight was too small for all that waited, this batch included.
	crowded bool

	over bool
	done chan struct{} // closed once err and left are set
	err  error
	left time.Duration // until the deadline
}

// answers counts the flights that the server has answered.
type answers struct{ all, inTime uint64 }

// New returns a batcher. It starts no goroutine before its first call.
func New[T any](cfg Config[T]) *Batcher[T] {
	b := &Batcher[T]{cfg: cfg}
	b.reporter.emit = b.emitLocked
	b.ctx, b.cancel = context.WithCancel(context.Background())
	return b
}

// Do queues call, and waits until its flight has finished. It gives up after patience, which is at most
// the timeout, and returns how much of that is left. A nil error says only that the flight is over: the outcome
// is in the call. work is the call's size, where a small call has 1.
//
// After an error, the call may still be sent, and its Sender may still be using it.
func (b *Batcher[T]) Do(ctx context.Context, call T, work int, patience time.Duration) (left time.Duration, err error) {
	joined, err := b.add(call, work, patience)
	if err != nil {
		return patience, err
	}
	select {
	case <-joined.done:
		return joined.left, joined.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// add puts call in a batch, and sees to it that the batch is sent and watched.
func (b *Batcher[T]) add(call T, work int, patience time.Duration) (*batch[T], error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.closed:
		return nil, ErrClosed
	case b.breaker.isOpen():
		return nil, b.breaker.cause
	case patience < b.step():
		return nil, ErrTimeout // the watchdog may sleep for longer than that
	case b.queuedWork+work > maxQueuedWork:
		b.reporter.overloaded(time.Now())
		return nil, ErrOverloaded
	}
	joined := b.batchForLocked(b.now+patience, work)
	joined.calls = append(joined.calls, call)
	joined.work += work
	b.queuedWork += work
	b.wakeSenderLocked()
	b.watchLocked()
	return joined, nil
}

// batchForLocked returns the newest batch if a call can join it, and otherwise queues a new one.
func (b *Batcher[T]) batchForLocked(deadline time.Duration, work int) *batch[T] {
	if n := len(b.queue); n > 0 {
		last := b.queue[n-1]
		if last.deadline == deadline && last.work+work <= batchWork {
			return last
		}
	}
	fresh := &batch[T]{deadline: deadline, answersBefore: b.answers, done: make(chan struct{})}
	b.queue = append(b.queue, fresh)
	return fresh
}

// endLocked wakes a batch's callers, unless it is over already.
func (b *Batcher[T]) endLocked(ended *batch[T], err error) {
	if ended.over {
		return
	}
	ended.over = true
	ended.err = err
	ended.left = max(ended.deadline-b.now, 0)
	close(ended.done)
}

// Close takes no further calls, lets those under way finish or time out, and stops the goroutines.
// One that is stuck in Send or Notify for longer than the timeout is left to end by itself.
func (b *Batcher[T]) Close() {
	b.mu.Lock()
	b.closed = true
	watching := b.watching
	b.mu.Unlock()
	if watching != nil {
		<-watching
	}

	b.mu.Lock()
	b.reporter.flush(time.Now(), b.breaker.seemsDown())
	if b.breaker.isOpen() {
		b.emitLocked(Event{Kind: BreakerClosed}) // or whoever counts open breakers would count this one for ever
	}
	b.cancel()
	b.mu.Unlock()

	stopped := make(chan struct{})
	go func() {
		b.goroutines.Wait()
		close(stopped)
	}()
	background.Await(stopped, b.cfg.Timeout)
}
