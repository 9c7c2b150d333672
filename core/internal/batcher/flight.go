package batcher

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"time"
)

const (
	// maxFlights are spread over a slow link's round trip, so a call waits an eighth of one at most.
	maxFlights = 8
	// eagerFlights leave as soon as there is something to send, so that a quiet service never waits for one.
	eagerFlights = maxFlights / 2
	// quickTrip is a round trip so short that a few calls are better off waiting for it than leaving by themselves.
	quickTrip = 250 * time.Microsecond
	// worthSending is the work at which a flight no longer waits for a quick trip.
	worthSending = 16
	// flightWork fills a flight. More would keep a flooded server from answering any flight in time.
	flightWork = 2048
	// maxSenders bounds the goroutines and connections that a server which hangs can hold, since the sender of a late flight waits on.
	maxSenders = 16
)

// ErrNotSent is what Send returns if it had no need to ask the server, and so learnt nothing of its health.
var ErrNotSent = errors.New("nothing was sent")

// Rejection is what Send returns if a server that works cannot take these calls. It is reported, but opens no breaker.
type Rejection struct{ Cause error }

func (r Rejection) Error() string { return r.Cause.Error() }

// Sender sends one flight at a time.
type Sender[T any] interface {
	// Send leaves each call's outcome in the call. It returns an error if the server failed. It may
	// take longer than the callers wait, as when it opens a connection. ctx ends at Close.
	Send(ctx context.Context, f *Flight[T]) error
}

// Flight is the calls that leave together.
type Flight[T any] struct {
	// Calls is empty in a probe, for which the Sender must try the server in a way of its own.
	Calls []T

	batcher       *Batcher[T]
	batches       []*batch[T]
	leftAt        time.Time
	answersBefore answers       // as of when it left
	crowded       bool          // it could not take all that waited
	lastDeadline  time.Duration // when its last caller gives up
	lateAt        time.Duration // when it counts as a failure
}

// TimeLeft is how much longer some caller will wait for the flight.
func (f *Flight[T]) TimeLeft() time.Duration {
	f.batcher.mu.Lock()
	defer f.batcher.mu.Unlock()
	return f.lastDeadline - f.batcher.now
}

// IsProbe reports whether the flight has no calls, and is only to find out whether the server is back.
func (f *Flight[T]) IsProbe() bool { return len(f.Calls) == 0 }

// senders is the goroutines that send. Each is idle, coming to the queue, or in Send.
type senders struct {
	count  int
	coming int // awake, and about to look at the queue
	// idle holds the channel that wakes each. The last to stop is the first to start, as in a
	// connection pool, so a sender has been idle for about as long as the connection that it gets.
	idle []chan struct{}

	lastLeft  time.Time     // when the latest flight left
	roundTrip time.Duration // of the latest flight that was answered in time
}

// mayLeaveLocked reports whether a flight should leave now.
func (b *Batcher[T]) mayLeaveLocked() bool {
	roundTrip := b.senders.roundTrip
	switch {
	case b.breaker.isOpen():
		return !b.closed && len(b.flights) == 0 && b.breaker.probeIsDue(b.now)
	case len(b.queue) == 0 || len(b.flights) >= maxFlights:
		return false
	case len(b.flights) == 0 || b.queuedWork >= flightWork:
		return true
	case len(b.flights) < eagerFlights && (roundTrip > quickTrip || b.queuedWork >= worthSending):
		return true
	}
	// The others are spaced out. If all left at once, the calls after them would wait for a whole round trip.
	return time.Since(b.senders.lastLeft) >= max(roundTrip/maxFlights, quickTrip)
}

// wakeSenderLocked wakes or starts a sender, if a flight should leave and none is coming for it.
func (b *Batcher[T]) wakeSenderLocked() {
	s := &b.senders
	if s.coming > 0 || !b.mayLeaveLocked() {
		return
	}
	if n := len(s.idle); n > 0 {
		s.idle[n-1] <- struct{}{}
		s.idle = s.idle[:n-1]
		s.coming++
	} else if s.count < maxSenders {
		b.goroutines.Go(b.sendLoop)
		s.count++
		s.coming++
	}
}

// sendLoop is the one way in which calls are sent: take, send, finish.
func (b *Batcher[T]) sendLoop() {
	sender := b.cfg.NewSender()
	wake := make(chan struct{}, 1)
	busy := false
	for {
		if busy {
			// Callers that are ready to run would otherwise just miss the flight.
			runtime.Gosched()
		}
		if f := b.take(wake); f != nil {
			err := sender.Send(b.ctx, f)
			busy = b.finish(f, err)
			continue
		}
		select {
		case <-wake:
		case <-b.ctx.Done():
			return
		}
	}
}

// take returns the next flight. If none should leave, it lists the sender as idle.
func (b *Batcher[T]) take(wake chan struct{}) *Flight[T] {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.senders.coming--
	if !b.mayLeaveLocked() {
		b.senders.idle = append(b.senders.idle, wake)
		return nil
	}
	f := &Flight[T]{batcher: b, leftAt: time.Now(), answersBefore: b.answers, lateAt: b.now + b.cfg.Timeout}
	if b.breaker.isOpen() {
		f.lastDeadline = f.lateAt
	} else {
		b.loadLocked(f)
	}
	b.flights = append(b.flights, f)
	b.senders.lastLeft = f.leftAt
	b.wakeSenderLocked()
	return f
}

// loadLocked moves the queue into f. If not all of it fits, the newest batches go: under a
// flood, sending the oldest first would leave every call too little time for its answer.
func (b *Batcher[T]) loadLocked(f *Flight[T]) {
	first := len(b.queue)
	work := 0
	for first > 0 && work < flightWork {
		first--
		work += b.queue[first].work
	}
	f.crowded = first > 0
	if f.crowded {
		for _, waiting := range b.queue {
			waiting.crowded = true
		}
	}
	f.batches = slices.Clone(b.queue[first:])
	b.queue = slices.Delete(b.queue, first, len(b.queue))
	b.queuedWork -= work

	f.Calls = f.batches[0].calls
	f.lastDeadline = f.batches[0].deadline
	for _, taken := range f.batches[1:] {
		f.Calls = append(f.Calls, taken.calls...)
		f.lastDeadline = max(f.lastDeadline, taken.deadline)
	}
}

// finish wakes f's callers, and counts it for or against the server. It reports whether several
// callers are active, so that waiting for the next of them is worth a yield.
func (b *Batcher[T]) finish(f *Flight[T], err error) (busy bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.senders.coming++
	at := slices.Index(b.flights, f)
	inTime := at >= 0 // the watchdog takes late flights off the list
	if inTime {
		b.flights = slices.Delete(b.flights, at, at+1)
	}

	b.countLocked(f, err, inTime)
	for _, taken := range f.batches {
		b.endLocked(taken, nil)
	}
	return len(f.Calls) > 1 || len(b.flights) > 0 || len(b.queue) > 0
}

// countLocked tells the breaker and the reporter how a flight went.
func (b *Batcher[T]) countLocked(f *Flight[T], err error, inTime bool) {
	rejection, isRejection := errors.AsType[Rejection](err)
	switch {
	case err == nil && inTime:
		b.answers.all++
		b.answers.inTime++
		b.senders.roundTrip = min(time.Since(f.leftAt), b.cfg.Timeout)
		b.succeedLocked(f)
	case err == nil:
		b.answers.all++
		b.breaker.answeredLate = true
	case errors.Is(err, ErrNotSent):
		// This counts neither for nor against the server.
	case isRejection:
		b.reporter.failed(time.Now(), rejection.Cause)
	case inTime:
		b.failLocked(err)
	case b.breaker.isFailing():
		// The flight was counted when it became late. Only now is it known why.
		b.breaker.explain(err)
		b.reporter.failed(time.Now(), err)
	}
}

// succeedLocked counts a flight that was answered in time.
func (b *Batcher[T]) succeedLocked(f *Flight[T]) {
	closed := b.breaker.succeed(b.now, f.IsProbe())
	if closed {
		b.emitLocked(Event{Kind: BreakerClosed})
		b.reporter.breakerClosed(time.Now())
	} else if !b.breaker.isOpen() {
		b.reporter.succeeded(time.Now())
	}
}

// failLocked counts a failure of the server. If that opens the breaker, the queued calls fail at once.
func (b *Batcher[T]) failLocked(err error) {
	opened := b.breaker.fail(b.now, err)
	b.reporter.failed(time.Now(), err)
	if !opened {
		return
	}
	b.emitLocked(Event{Kind: BreakerOpened, Cause: b.breaker.cause})
	for _, waiting := range b.queue {
		b.endLocked(waiting, b.breaker.cause)
	}
	b.queue = nil
	b.queuedWork = 0
}
