package main

import (
	"cmp"
	"container/heap"
	"hash/maphash"
	"maps"
	"math/bits"
	"slices"
	"time"

	"github.com/headgate/headgate/core/inspect"
)

const (
	maxSections = 200     // a program may make up a name for each check
	sampleSize  = 1 << 14 // counts are exact up to this, and then within about 2%
)

// rankings holds the leading counters of each rule, in memory that does not grow with the scan. One that comes twice counts once.
type rankings struct {
	rows     int
	seed     maphash.Seed
	sections map[sectionID]*section
	overflow bool // some rules were left out
}

// sectionID is the counters that can be compared: one rule's, with one algorithm and period.
type sectionID struct {
	name, algorithm string
	period          time.Duration
}

type section struct {
	heaviest, throttled       ranking
	callers, throttledCallers distinctCount
}

func newRankings(rows int) *rankings {
	return &rankings{rows: rows, seed: maphash.MakeSeed(), sections: map[sectionID]*section{}}
}

func (r *rankings) add(c inspect.Counter, throttled bool) {
	id := sectionID{c.Name, c.Algorithm, c.Period}
	s := r.sections[id]
	if s == nil {
		if len(r.sections) == maxSections {
			r.overflow = true
			return
		}
		s = &section{heaviest: ranking{order: byUse}, throttled: ranking{order: byLockout}}
		r.sections[id] = s
	}
	hash := maphash.String(r.seed, c.RedisKey)
	s.callers.add(hash)
	s.heaviest.offer(c, r.rows)
	if throttled {
		s.throttledCallers.add(hash)
		s.throttled.offer(c, r.rows)
	}
}

func (r *rankings) ids() []sectionID {
	return slices.SortedFunc(maps.Keys(r.sections), func(a, b sectionID) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.algorithm, b.algorithm), cmp.Compare(a.period, b.period))
	})
}

func byUse(a, b inspect.Counter) int {
	return cmp.Or(cmp.Compare(b.Used, a.Used), cmp.Compare(a.RedisKey, b.RedisKey))
}

func byLockout(a, b inspect.Counter) int {
	switch {
	case a.LockedOut == b.LockedOut:
		return byUse(a, b)
	case a.LockedOut:
		return -1
	default:
		return 1
	}
}

// ranking keeps the counters that come first in an order, as a heap with the last of them on top.
type ranking struct {
	order    func(a, b inspect.Counter) int
	counters []inspect.Counter
	kept     map[string]bool
}

func (r *ranking) offer(c inspect.Counter, size int) {
	full := len(r.counters) == size
	if (full && r.order(c, r.counters[0]) >= 0) || r.kept[c.RedisKey] {
		return
	}
	if r.kept == nil {
		r.kept = map[string]bool{}
	}
	r.kept[c.RedisKey] = true
	if !full {
		heap.Push(r, c)
		return
	}
	delete(r.kept, r.counters[0].RedisKey)
	r.counters[0] = c
	heap.Fix(r, 0)
}

func (r *ranking) sorted() []inspect.Counter {
	return slices.SortedFunc(slices.Values(r.counters), r.order)
}

func (r *ranking) Len() int           { return len(r.counters) }
func (r *ranking) Less(i, j int) bool { return r.order(r.counters[i], r.counters[j]) > 0 }
func (r *ranking) Swap(i, j int)      { r.counters[i], r.counters[j] = r.counters[j], r.counters[i] }
func (r *ranking) Push(c any)         { r.counters = append(r.counters, c.(inspect.Counter)) }

func (r *ranking) Pop() any {
	last := r.counters[len(r.counters)-1]
	r.counters = r.counters[:len(r.counters)-1]
	return last
}

// distinctCount counts distinct hashes. Each time its sample fills up, it goes on with the half that ends in one more zero bit.
type distinctCount struct {
	sample map[uint64]struct{}
	zeros  int
}

func (t *distinctCount) add(hash uint64) {
	if bits.TrailingZeros64(hash) < t.zeros {
		return
	}
	if t.sample == nil {
		t.sample = map[uint64]struct{}{}
	}
	t.sample[hash] = struct{}{}
	if len(t.sample) > sampleSize {
		t.zeros++
		maps.DeleteFunc(t.sample, func(hash uint64, _ struct{}) bool { return bits.TrailingZeros64(hash) < t.zeros })
	}
}

// count is rounded to three digits once it is an estimate.
func (t *distinctCount) count() (n int64, estimated bool) {
	n, unit := int64(len(t.sample))<<t.zeros, int64(1)
	for t.zeros > 0 && n/unit >= 1000 {
		unit *= 10
	}
	return (n + unit/2) / unit * unit, t.zeros > 0
}
