package batcher

import (
	"errors"
	"runtime"
	"slices"
	"time"
)

const (
	// steps is how many sleeps make up a timeout. A starved process gives a sender one turn for
	// each, and opening a connection takes about ten turns.
	steps = 16
	// longestStep keeps probes and Close prompt under a long timeout.
	longestStep = 16 * time.Millisecond
	// timerSlack is how late a sleep may end on a process that has CPU to spare.
	timerSlack = 2 * time.Millisecond
)

// step is the watchdog's longest sleep.
func (b *Batcher[T]) step() time.Duration { return min(b.cfg.Timeout/steps, longestStep) }

// watchLocked starts the watchdog, unless it is running.
func (b *Batcher[T]) watchLocked() {
	if b.watching == nil {
		b.watching = make(chan struct{})
		b.goroutines.Go(b.watch)
	}
}

// watch moves the clock on in short sleeps, each followed by a yield, for as long as anything waits.
//
// On an idle process the sleeps add up to real time. On a starved or paused one, the time by which
// they overrun is not counted. So the server is not blamed for a reply that nobody was there to read.
func (b *Batcher[T]) watch() {
	last := time.Now()
	for sleep := b.tick(0); sleep > 0; {
		time.Sleep(sleep)
		runtime.Gosched()
		now := time.Now()
		sleep = b.tick(min(now.Sub(last), sleep+timerSlack))
		last = now
	}
}

// tick does all that is due after passed. It returns the time until the next tick, or 0 to stop.
func (b *Batcher[T]) tick(passed time.Duration) (sleep time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.now += passed
	b.expireFlightsLocked()
	b.expireQueueLocked()
	b.reporter.tick(time.Now(), b.breaker.seemsDown())
	b.wakeSenderLocked()

	callsWait := len(b.queue) > 0 || len(b.flights) > 0
	failureLasts := !b.closed && (b.breaker.isOpen() || b.reporter.isWaiting())
	if !callsWait && !failureLasts {
		close(b.watching)
		b.watching = nil
		return 0
	}
	sleep = b.step()
	untilNearest := func(batches []*batch[T]) {
		for _, waiting := range batches {
			if !waiting.over {
				sleep = min(sleep, waiting.deadline-b.now)
			}
		}
	}
	untilNearest(b.queue)
	for _, f := range b.flights {
		untilNearest(f.batches)
	}
	return sleep
}

// expireFlightsLocked ends the sent batches whose time is up, and gives up on late flights.
// Their senders wait on, so that a connection can finish opening and a late reply is still read.
func (b *Batcher[T]) expireFlightsLocked() {
	b.flights = slices.DeleteFunc(b.flights, func(f *Flight[T]) bool {
		for _, sent := range f.batches {
			if !sent.over && sent.deadline <= b.now {
				b.expireLocked(sent)
			}
		}
		if f.lateAt > b.now {
			return false
		}
		// The server is not to blame if it has answered others in time, or under a flood at all.
		badConnection := b.answers.inTime > f.answersBefore.inTime
		flood := f.crowded && b.answers.all > f.answersBefore.all
		if f.IsProbe() || (!badConnection && !flood) {
			b.failLocked(ErrTimeout)
		}
		return true
	})
}

// expireQueueLocked ends the queued batches whose time is up.
func (b *Batcher[T]) expireQueueLocked() {
	timedOut := false
	b.queue = slices.DeleteFunc(b.queue, func(waiting *batch[T]) bool {
		if waiting.deadline > b.now {
			return false
		}
		b.expireLocked(waiting)
		b.queuedWork -= waiting.work
		timedOut = timedOut || errors.Is(waiting.err, ErrTimeout)
		return true
	})
	// With every sender waiting for a late flight, none leaves that could fail. So the queue's timeouts count in their place.
	allStuck := len(b.flights) == 0 && b.senders.coming == 0 && len(b.senders.idle) == 0 && b.senders.count == maxSenders
	if timedOut && allStuck {
		b.failLocked(ErrTimeout)
	}
}

// expireLocked ends a batch whose time is up. It was a flood's doing if more waited than could
// leave, while the server kept answering.
func (b *Batcher[T]) expireLocked(expired *batch[T]) {
	if expired.crowded && b.answers.all > expired.answersBefore.all {
		b.endLocked(expired, ErrOverloaded)
		b.reporter.overloaded(time.Now())
	} else {
		b.endLocked(expired, ErrTimeout)
		b.reporter.failed(time.Now(), ErrTimeout)
	}
}
