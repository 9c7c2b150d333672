package main

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

// A load is callers that each ask again as soon as they have an answer. They
// write to nothing shared, so a call costs the harness one reading of the clock.
type load struct {
	decide  decider
	keys    []string
	callers []*caller
}

type caller struct {
	source rand.PCG // Held here, so that it shares no cache line with another's.
	next   func() int
	tally
}

// A tally is what one caller saw, or all of them.
type tally struct {
	admitted  int64
	uncounted int64 // refused, degraded or failed
	failure   error // the cause of one of those
	latency   histogram
}

type loadResult struct {
	tally
	elapsed time.Duration
	mallocs uint64
}

func (s scenario) newLoad(decide decider, keys []string) load {
	l := load{decide: decide, keys: keys}
	for i := range s.callers {
		c := &caller{}
		c.source.Seed(uint64(i), 1) // Every contender gets the same keys in the same order.
		c.next = s.distribution(rand.New(&c.source), len(keys))
		l.callers = append(l.callers, c)
	}
	return l
}

// run calls for d, and waits for the calls under way. A load runs once.
func (l load) run(d time.Duration) *loadResult {
	var ready, done sync.WaitGroup
	var start time.Time
	begin := make(chan struct{})
	ready.Add(len(l.callers))
	for _, c := range l.callers {
		done.Go(func() {
			// A request's context can be cancelled, which costs more to wait on.
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			ready.Done()
			<-begin
			l.call(ctx, c, start, d)
		})
	}
	ready.Wait()
	mallocs := memStats().Mallocs
	start = time.Now()
	close(begin)
	done.Wait()

	elapsed := time.Since(start)
	mallocs = memStats().Mallocs - mallocs
	total := &loadResult{elapsed: elapsed, mallocs: mallocs}
	for _, c := range l.callers {
		total.merge(&c.tally)
	}
	return total
}

func (l load) call(ctx context.Context, c *caller, start time.Time, d time.Duration) {
	for before := time.Since(start); ; {
		err := l.decide(ctx, l.keys[c.next()])
		after := time.Since(start)
		if err == nil {
			c.admitted++
			c.latency.add(after - before)
		} else {
			c.uncounted++
			c.failure = err
		}
		if after >= d {
			return
		}
		before = after
	}
}

func (t *tally) merge(other *tally) {
	t.admitted += other.admitted
	t.uncounted += other.uncounted
	t.latency.merge(&other.latency)
	if t.failure == nil {
		t.failure = other.failure
	}
}
