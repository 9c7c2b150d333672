package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/headgate/headgate/core"
)

const (
	floodKey  = "192.0.2.2"
	floodRate = 50_000 // calls a second

	// mostFloodCalls bounds the calls under way. It is what half a second's wait piles up.
	mostFloodCalls = floodRate / 2
)

// floodScenarios have one caller that is used up and keeps asking.
func floodScenarios() []scenario {
	// Creating the key uses up a limit of 1.
	one := scenario{
		name: "flood-1", callers: 1, keys: 1, limit: 1, refused: true,
		topology: standalone, driver: inBulk, timing: steady, contenders: beside(ulule, redisRate),
		target: all(speedUp(100), redisCallsAtMost(20)),
		aside: aside{
			label:  "Redis calls/s",
			value:  func(s sample) float64 { return s.redisCalls },
			format: func(calls float64) string { return figure(calls, 0, "") },
		},
	}
	many := one
	many.name = "flood-64"
	many.headline = "A flood from one used-up key, 64 callers"
	many.callers = 64
	many.contenders = beside(redisRivals...)
	many.target = all(speedUp(20), redisCallsAtMost(20))

	calm := headgate("no-flood", core.SlidingWindow).as(baseline)
	bystander := scenario{
		name: "flood-bystander", headline: "Another caller during a flood, over a 20 ms link: p50 (shorter is better)",
		callers: 1, keys: 100, limit: 100, topology: linkOf(20 * time.Millisecond),
		timing:     timing{warmUp: 500 * time.Millisecond, run: 3 * time.Second},
		contenders: []contender{calm, underFlood(ululePipelined), underFlood(slidingWindow)},
		basis:      byLatency, target: undisturbed(10),
		aside: aside{label: "p99", value: func(s sample) float64 { return micros(s.p99) }, format: byLatency.format},
	}
	return []scenario{one, many, bystander}
}

func underFlood(c contender) contender {
	c.flooded = true
	return c
}

// A flood calls with one used-up key at floodRate. Like a server's requests, each
// call has a goroutine of its own, so slow answers do not slow the flood.
type flood struct {
	decide   decider // It returns nil for a refusal.
	underWay atomic.Int64
	faults   atomic.Int64 // calls that were not refused, or not sent
}

var errFloodFault = errors.New("a call of the flood was not refused, or too many were under way to send it")

// startFlood uses up floodKey, and floods with it until the scope ends.
func startFlood(env setup, decide decider) *flood {
	touch(decide, slices.Repeat([]string{floodKey}, int(env.limit)))
	f := &flood{decide: countingRefusals(decide)}
	ctx, cancel := context.WithCancel(context.Background())
	var sender sync.WaitGroup
	sender.Go(func() { f.send(ctx) })
	env.Cleanup(func() {
		cancel()
		sender.Wait()
	})
	return f
}

// send makes the calls that are due each millisecond, so it catches up after a stall.
func (f *flood) send(ctx context.Context) {
	var calls sync.WaitGroup
	defer calls.Wait()
	start := time.Now()
	for sent := 0; ctx.Err() == nil; {
		due := int(time.Since(start).Seconds() * floodRate)
		for ; sent < due; sent++ {
			if f.underWay.Load() >= mostFloodCalls {
				f.faults.Add(1)
				continue
			}
			f.underWay.Add(1)
			calls.Go(f.call)
		}
		time.Sleep(time.Millisecond)
	}
}

func (f *flood) call() {
	defer f.underWay.Add(-1)
	if f.decide(context.Background(), floodKey) != nil {
		f.faults.Add(1)
	}
}

// during adds the flood's faults in a run to that run's uncounted decisions.
func (f *flood) during(run func() *loadResult) *loadResult {
	before := f.faults.Load()
	got := run()
	if faults := f.faults.Load() - before; faults > 0 {
		got.merge(&tally{uncounted: faults, failure: errFloodFault})
	}
	return got
}
