package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"runtime"
	"strings"
	"sync"
	"time"
)

// play measures every contender in each round, and returns their medians.
func (s scenario) play(rounds int, d time.Duration) ([]row, error) {
	keys := makeKeys(s.keys)
	samples := make([][]sample, len(s.contenders))
	err := within(func(sc *scope) error {
		b := s.topology(sc)
		for round := range rounds {
			for turn := range s.contenders {
				i := (turn + round) % len(s.contenders) // Nobody is always first.
				err := within(func(sc *scope) error {
					got, err := s.measure(sc, b, s.contenders[i], keys, d)
					samples[i] = append(samples[i], got)
					return err
				})
				if err != nil {
					return fmt.Errorf("%s: %w", s.contenders[i].name, err)
				}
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

// measure makes one run of c, with a new client on an empty store.
func (s scenario) measure(sc *scope, b backend, c contender, keys []string, d time.Duration) (sample, error) {
	if err := b.flush(); err != nil {
		return sample{}, err
	}
	heapBefore := liveHeap()
	decide, err := c.open(sc, b.connect(sc), s.limit)
	if err != nil {
		return sample{}, err
	}
	touch(decide, keys)
	heapPerKey := math.NaN()
	if len(b.masters) == 0 {
		heapPerKey = (liveHeap() - heapBefore) / float64(len(keys))
	}

	warmUp, load := s.newLoad(decide, keys), s.newLoad(decide, keys)
	warmUp.run(d / 5)
	cpuBefore := b.cpu()
	got := load.run(d)
	cpu := b.cpu() - cpuBefore

	if got.admitted == 0 {
		return sample{}, fmt.Errorf("nothing was admitted: %w", got.failure)
	}
	if got.failure != nil {
		log.Printf("%s: %d decisions not counted, such as: %v", c.name, got.uncounted, got.failure)
	}
	n := float64(got.admitted)
	result := sample{
		rate:       n / got.elapsed.Seconds(),
		p50:        got.latency.quantile(0.50),
		p99:        got.latency.quantile(0.99),
		allocs:     float64(got.mallocs) / n,
		redisCPU:   math.NaN(),
		heapPerKey: heapPerKey,
		uncounted:  got.uncounted,
	}
	if len(b.masters) > 0 {
		result.redisCPU = cpu.Seconds() * 1e6 / n
	}
	return result, nil
}

// touch creates every key, so that a slow contender is not timed on more new
// keys than a fast one. A key that it fails on is created in the warm-up.
func touch(decide decider, keys []string) {
	const workers = 64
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
