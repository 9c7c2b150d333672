package batcher

import (
	"errors"
	"time"
)

const (
	// causeWait is how long timeouts go unreported. A client that dials again and again takes most
	// of a second to say that the connection was refused, and a slow link as long to open one.
	causeWait = 1500 * time.Millisecond
	// outageGap is the time without a failure that ends an outage, if the breaker never opened or keeps opening.
	outageGap = 10 * time.Second
	// repeatGap is the least time between two reports of overload, or of a short failure.
	repeatGap = time.Minute
	// maxEvents may wait for Notify. Further ones are dropped.
	maxEvents = 1024
)

// Event is news of the server.
type Event struct {
	Kind  EventKind
	Cause error // nil for good news
}

// EventKind says what happened.
type EventKind uint8

// The events. An outage gives OutageBegan and OutageEnded, or only ShortOutage.
const (
	BreakerOpened EventKind = iota + 1
	BreakerClosed
	OutageBegan
	OutageEnded
	ShortOutage // timeouts that were over before they were reported
	Overloaded
)

// outageState moves from none to reported on an error. On a timeout it moves to unreported, and
// from there to reported once the cause is known or causeWait is over, or back to none if the server recovers.
type outageState uint8

const (
	noOutage outageState = iota
	unreported
	reported
)

// reporter turns many failures into a few events. The batcher's lock guards it.
type reporter struct {
	outage       outageState
	firstFailure time.Time
	lastFailure  time.Time
	lastEnd      time.Time // of an outage that was reported
	lastShort    time.Time
	lastOverload time.Time
	emit         func(Event)
}

// isWaiting reports whether tick has work to come.
func (r *reporter) isWaiting() bool { return r.outage == unreported }

// failed begins an outage, or adds to one.
func (r *reporter) failed(now time.Time, err error) {
	r.lastFailure = now
	if r.outage == noOutage {
		r.outage = unreported
		r.firstFailure = now
	}
	if r.outage == unreported && !errors.Is(err, ErrTimeout) {
		r.outage = reported
		r.emit(Event{Kind: OutageBegan, Cause: err})
	}
}

// breakerClosed ends the outage, unless the last one has only just ended. Then the breaker is flapping.
func (r *reporter) breakerClosed(now time.Time) {
	if r.outage == unreported || now.Sub(r.lastEnd) > outageGap {
		r.recovered(now)
	}
}

// succeeded ends an outage that closing the breaker did not end, once the server has been well for long enough.
func (r *reporter) succeeded(now time.Time) {
	if r.outage == reported && now.Sub(r.lastFailure) > outageGap {
		r.recovered(now)
	}
}

// recovered ends an outage. One that was never reported is reported now, unless the log has just had the like.
func (r *reporter) recovered(now time.Time) {
	if r.outage == reported {
		r.lastEnd = now
		r.emit(Event{Kind: OutageEnded})
	} else if r.outage == unreported && now.Sub(r.lastShort) >= repeatGap && now.Sub(r.lastEnd) > outageGap {
		r.lastShort = now
		r.emit(Event{Kind: ShortOutage, Cause: ErrTimeout})
	}
	r.outage = noOutage
}

// tick reports timeouts that have waited long enough for their cause.
func (r *reporter) tick(now time.Time, stillFailing bool) {
	if now.Sub(r.firstFailure) >= causeWait {
		r.flush(now, stillFailing)
	}
}

// flush reports timeouts without waiting for their cause any longer.
func (r *reporter) flush(now time.Time, stillFailing bool) {
	if r.outage != unreported {
		return
	}
	if stillFailing {
		r.outage = reported
		r.emit(Event{Kind: OutageBegan, Cause: ErrTimeout})
	} else {
		r.recovered(now)
	}
}

func (r *reporter) overloaded(now time.Time) {
	if now.Sub(r.lastOverload) >= repeatGap {
		r.lastOverload = now
		r.emit(Event{Kind: Overloaded, Cause: ErrOverloaded})
	}
}

// emitLocked hands e to the goroutine that calls Notify.
func (b *Batcher[T]) emitLocked(e Event) {
	if b.ctx.Err() != nil {
		return
	}
	if b.events == nil {
		events := make(chan Event, maxEvents)
		b.events = events
		b.goroutines.Go(func() { b.notify(events) })
	}
	select {
	case b.events <- e:
	default:
	}
}

// notify delivers events until the batcher has closed and none is left.
func (b *Batcher[T]) notify(events chan Event) {
	for b.ctx.Err() == nil || len(events) > 0 {
		select {
		case e := <-events:
			b.cfg.Notify(e)
		case <-b.ctx.Done():
		}
	}
}
