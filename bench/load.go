package main

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// A load is callers that each ask again as soon as they have an answer, or after
// a pause. They write to nothing shared, so the harness costs little but its
// readings of the clock.
type load struct {
	keys    []string
	callers []*caller
	stride  int           // calls between two readings of the clock
	pause   time.Duration // the mean time between two calls; no part of their latency
	stagger time.Duration // The callers start one by one over this time.
}

// A caller holds what it writes to by value, and ends in padding, so that it
// shares no cache line with another caller.
type caller struct {
	decide  decider
	source  rand.PCG
	next    func() int
	strides int // how many it may make
	latency hdrhistogram.Histogram
	tally
	_ [128]byte
}

// A tally is what one caller saw, or all of them.
type tally struct {
	counted   int64
	uncounted int64 // degraded, failed, or not the answer that the scenario is about
	failure   error // the cause of one of those
}

type loadResult struct {
	tally
	elapsed  time.Duration
	p50, p99 time.Duration
	mallocs  uint64
}

// newLoad picks keys in an order that depends only on seed, so that every
// contender gets the same.
func (s scenario) newLoad(decide decider, keys []string, seed uint64) load {
	l := load{keys: keys, stride: 1}
	if s.driver == inBulk {
		l.stride = 256
	}
	if s.driver == asFleet {
		l.pause = fleetPause
	}
	for i := range s.callers {
		c := &caller{decide: decide, latency: *newHistogram()}
		c.source.Seed(uint64(i), seed)
		c.next = picker(rand.New(&c.source), len(keys), s.skewed)
		c.strides = math.MaxInt
		if s.driver == onceEach {
			c.next, c.strides = shareOfKeys(i, s.callers, len(keys))
		}
		l.callers = append(l.callers, c)
	}
	return l
}

// run calls for d or until the keys run out, and waits for the calls under way. A load runs once.
func (l load) run(d time.Duration) *loadResult {
	var ready, done sync.WaitGroup
	var start time.Time
	begin := make(chan struct{})
	ready.Add(len(l.callers))
	for i, c := range l.callers {
		done.Go(func() {
			// A request's context can be cancelled, which costs more to wait on.
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			ready.Done()
			<-begin
			time.Sleep(l.stagger * time.Duration(i) / time.Duration(len(l.callers)))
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
	latency := newHistogram()
	for _, c := range l.callers {
		total.merge(&c.tally)
		latency.Merge(&c.latency)
	}
	if l.stride == 1 {
		total.p50 = time.Duration(latency.ValueAtPercentile(50))
		total.p99 = time.Duration(latency.ValueAtPercentile(99))
	}
	return total
}

func (l load) call(ctx context.Context, c *caller, start time.Time, d time.Duration) {
	before := time.Since(start)
	for range c.strides {
		var err error
		for range l.stride {
			if err = c.decide(ctx, l.keys[c.next()]); err == nil {
				c.counted++
			} else {
				c.uncounted++
				c.failure = err
			}
		}
		after := time.Since(start)
		if err == nil {
			record(&c.latency, after-before)
		}
		if after >= d {
			return
		}
		before = after
		if l.pause > 0 {
			time.Sleep(rand.N(2 * l.pause)) // Equal pauses would keep the callers in step.
			before = time.Since(start)
		}
	}
}

func (t *tally) merge(other *tally) {
	t.counted += other.counted
	t.uncounted += other.uncounted
	if t.failure == nil {
		t.failure = other.failure
	}
}
