package main

import (
	"context"
	"errors"
	"log"
	"math"
	"runtime"
	"strings"
	"sync"
	"time"
)

// play measures every contender in each round, and returns their medians.
func (s scenario) play(rounds int, d time.Duration) ([]row, error) {
	keys := makeKeys(s.keys, s.keyBytes)
	samples := make([][]sample, len(s.contenders))
	err := within(func(sc *scope) error {
		b := s.topology(sc)
		// Each turn has a new client.
		turn := func(c contender, do func(setup)) {
			err := within(func(sc *scope) error {
				do(setup{sc, b.connect(sc), s.limit, keys})
				return nil
			})
			if err != nil {
				sc.Fatalf("%s: %w", c.name, err)
			}
		}
		if s.keepKeys {
			for _, c := range s.contenders {
				turn(c, func(env setup) { touch(c.open(env), keys) })
			}
		}
		for round := range s.rounds(rounds) {
			for n := range s.contenders {
				i := (n + round) % len(s.contenders) // Nobody is always first.
				turn(s.contenders[i], func(env setup) {
					samples[i] = append(samples[i], s.measure(env, b, s.contenders[i], s.timingFor(d)))
				})
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	rows := make([]row, len(s.contenders))
	for i, c := range s.contenders {
		rows[i] = row{c, summarize(samples[i])}
	}
	return rows, nil
}

// measure makes one run of c.
func (s scenario) measure(env setup, b backend, c contender, t timing) sample {
	if !s.keepKeys {
		b.flush(env.scope)
	}
	heapBefore := liveHeap()
	a, decide := c.start(env)
	bytesPerKey := math.NaN()
	if !s.keepKeys && c.role != baseline && s.driver != onceEach {
		touch(decide, env.keys)
		if len(b.masters) == 0 {
			bytesPerKey = (liveHeap() - heapBefore) / float64(len(env.keys))
		} else {
			bytesPerKey = b.bytesPerKey(env.scope)
		}
	}

	run := s.warmUp(env, b, c, a, decide, t)
	if s.driver == onceEach {
		heapBefore = liveHeap() // The callers' own memory is no part of the growth.
	}
	callsBefore := b.scriptCalls(env.scope)
	aofBefore := b.aofSize(env.scope)
	cpuBefore := b.cpu()
	got := run()
	cpu := b.cpu() - cpuBefore
	calls := b.scriptCalls(env.scope) - callsBefore
	aofBytes := b.aofSize(env.scope) - aofBefore

	if got.counted == 0 {
		env.Fatalf("no decision counted: %w", got.failure)
	}
	if got.failure != nil {
		log.Printf("%s: %d decisions not counted, such as: %v", c.name, got.uncounted, got.failure)
	}
	n := float64(got.counted)
	result := sample{
		rate:        n / got.elapsed.Seconds(),
		p50:         got.p50,
		p99:         got.p99,
		allocs:      float64(got.mallocs) / n,
		redisCPU:    math.NaN(),
		redisCalls:  math.NaN(),
		heapGrowth:  math.NaN(),
		aofBytes:    aofBytes / n,
		bytesPerKey: bytesPerKey,
		uncounted:   got.uncounted,
	}
	if len(b.masters) > 0 {
		result.redisCPU = cpu.Seconds() * 1e6 / n
		result.redisCalls = float64(calls) / got.elapsed.Seconds()
	}
	if s.driver == onceEach {
		result.heapGrowth = liveHeap() - heapBefore
		runtime.KeepAlive(run)
	}
	return result
}

// start returns c's decider, and its app if it is one.
func (c contender) start(env setup) (app, decider) {
	if c.build == nil {
		return nil, c.open(env)
	}
	a := c.build(env)
	return a, a.decider()
}

var errAdmitted = errors.New("admitted")

func countingRefusals(decide decider) decider {
	return func(ctx context.Context, key string) error {
		switch err := decide(ctx, key); {
		case err == nil:
			return errAdmitted
		case errors.Is(err, errRefused):
			return nil
		default:
			return err
		}
	}
}

// countingRefusalsOf counts the refusals of the used-up keys, and the admissions
// of the rest. If the mix drifts during a run, that shows as uncounted decisions.
func countingRefusalsOf(usedUp []string, decide decider) decider {
	isUsedUp := make(map[string]bool, len(usedUp))
	for _, key := range usedUp {
		isUsedUp[key] = true
	}
	expectRefusal := countingRefusals(decide)
	return func(ctx context.Context, key string) error {
		if isUsedUp[key] {
			return expectRefusal(ctx, key)
		}
		return decide(ctx, key)
	}
}

// touch creates every key, so that a slow contender is not timed on more new
// keys than a fast one. A key that it fails on is created in the warm-up.
func touch(decide decider, keys []string) {
	const workers = 256
	var wg sync.WaitGroup
	for first := range workers {
		wg.Go(func() {
			for i := first; i < len(keys); i += workers {
				// A copy, so that a store which keeps the string is charged for it.
				_ = decide(context.Background(), strings.Clone(keys[i]))
			}
		})
	}
	wg.Wait()
}

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // A sync.Pool takes two collections to empty.
	return float64(memStats().HeapAlloc)
}

func memStats() (stats runtime.MemStats) {
	runtime.ReadMemStats(&stats)
	return stats
}
