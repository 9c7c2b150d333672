package memstore

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/headgate/headgate/core/internal/algo"
)

const (
	// entryBytes is about what a counter takes, its share of the table included.
	entryBytes = 100
	// sweepSample is more than one, so that sweeping outruns inserting.
	sweepSample = 2
	// scanStep is how many entries eviction looks at under one lock, and candidates how many it chooses from.
	scanStep   = 64
	candidates = 8
	// maxRules have their bytes counted apart. Any further rules count as one.
	maxRules = 1024
)

// An entry's worth says how late it is evicted. Up to usedUp, it is the percentage of its allowance that is used.
const (
	usedUp        = 100
	irreplaceable = 101 // it holds slots, a lock, or a period that has ended
)

// ticks is a time in units of about a second, rounded up.
func ticks(t int64) uint32 { return uint32(min(t>>20+1, math.MaxUint32)) }

// set stores op's state, and what eviction must know without having op's limit.
func (e *entry) set(op *algo.Op) {
	// Field by field: a block copy stalls on the fields that were just written.
	e.state.At, e.state.Start, e.state.Used, e.state.Aux, e.state.Lock = op.At, op.Start, op.Used, op.Aux, op.Lock
	e.worth = worthOf(op)
	// Twice the period covers every window, so only a slow bucket needs arithmetic.
	end := max(op.At+2*op.Period, op.Lock)
	switch {
	case op.Kind == algo.InFlight && op.Used > 0:
		end = math.MaxInt64
	case op.Kind == algo.InFlight:
		end += 60 * algo.Second // its share is still worth knowing
	case op.Kind == algo.Quota:
		end = max(end, op.Aux+op.KeepFor())
	case op.Used > op.N:
		end = max(end, op.WholeAt()+op.Period)
	}
	e.expires = ticks(end)
}

func worthOf(op *algo.Op) uint8 {
	if op.Lock != 0 || (op.Kind == algo.InFlight && op.Used > 0) {
		return irreplaceable
	}
	load := op.Load()
	switch {
	case load >= op.Cap:
		return usedUp
	case load <= op.Cap/usedUp: // as most are, which saves a division
		return 0
	}
	return uint8(usedUp * load / op.Cap)
}

// rule is the counters of one name.
type rule struct {
	name     string
	bytes    atomic.Int64
	reported atomic.Bool
}

// rules numbers the names that the store has seen.
type rules struct {
	adding sync.Mutex
	table  atomic.Pointer[ruleTable] // replaced to add a rule
}

type ruleTable struct {
	numbers map[uint64]uint16 // by the name's hash
	list    []*rule
}

func (rs *rules) number(hash uint64, name string) uint16 {
	known := func() (uint16, bool) {
		t := rs.table.Load()
		if n, ok := t.numbers[hash]; ok {
			return n, true
		}
		return maxRules - 1, len(t.list) == maxRules
	}
	if n, ok := known(); ok {
		return n
	}
	rs.adding.Lock()
	defer rs.adding.Unlock()
	if n, ok := known(); ok {
		return n
	}
	const longestName = 128
	old := rs.table.Load()
	n := uint16(len(old.list))
	next := &ruleTable{numbers: maps.Clone(old.numbers), list: slices.Clone(old.list)}
	next.list = append(next.list, &rule{name: strings.Clone(name[:min(len(name), longestName)])})
	next.numbers[hash] = n
	rs.table.Store(next)
	return n
}

func (rs *rules) largest() (number uint16, r *rule) {
	for n, other := range rs.table.Load().list {
		if r == nil || other.bytes.Load() > r.bytes.Load() {
			number, r = uint16(n), other
		}
	}
	return number, r
}

// account adds bytes, which may be negative, to what e's rule takes.
func (s *Store) account(e *entry, bytes int64) {
	s.bytes.Add(bytes)
	s.rules.table.Load().list[e.rule].bytes.Add(bytes)
}

// sweepLocked removes a few of the shard's entries if they have expired.
func (s *Store) sweepLocked(sh *shard, now int64) {
	for range min(sweepSample, len(sh.entries)) {
		if e := sh.turn(); e.expires < ticks(now) {
			s.forgetLocked(e.id)
		}
	}
}

// shrink makes room until the store is within its budget. No lock may be held.
func (s *Store) shrink(now int64) {
	for s.bytes.Load() > s.budget {
		if !s.evictOne(now, 0) {
			return
		}
	}
}

// evictOne frees some bytes of the rule that takes the most, so that no rule can use up the room of the others.
// The rule is reported if what it lost was worth at least notable.
func (s *Store) evictOne(now int64, notable uint8) (freed bool) {
	number, crowded := s.rules.largest()
	first := rand.Uint64()
	// This many visits look at every entry, unless other goroutines get in the way.
	visits := uint64(s.bytes.Load()/entryBytes/scanStep) + 2*shardCount
	for visit := range visits {
		sh := &s.shards[(first+visit)&s.mask]
		sh.mu.Lock()
		lost, freed := s.evictLocked(sh, number, ticks(now))
		sh.mu.Unlock()
		if !freed {
			continue
		}
		if lost >= int(notable) && !crowded.reported.Swap(true) {
			s.OnCrowded(crowded.name)
		}
		return true
	}
	return false
}

// evictLocked looks at some of a shard's entries. It removes one that has expired, or shortens a long
// log of the rule, or removes the least used of the rule's counters. lost is that counter's worth, or -1 if nothing was lost.
func (s *Store) evictLocked(sh *shard, rule uint16, tick uint32) (lost int, freed bool) {
	var least *entry
	seen := 0
	for range min(scanStep, len(sh.entries)) {
		e := sh.turn()
		if e.expires < tick {
			s.forgetLocked(e.id)
			return -1, true
		}
		if e.rule != rule {
			continue
		}
		if l := sh.logs[e.id]; l != nil && len(l.hits) > shortLog {
			l.halve()
			s.accountLog(e, l)
			return int(e.worth), true
		}
		if least == nil || e.worth < least.worth {
			least = e
		}
		if seen++; seen == candidates {
			break
		}
	}
	if least == nil {
		return -1, false
	}
	lost = int(least.worth)
	s.forgetLocked(least.id)
	return lost, true
}

// turn returns the next entry in a round over a shard that is not empty.
func (sh *shard) turn() *entry {
	sh.hand++
	if sh.hand >= len(sh.entries) {
		sh.hand = 0
	}
	return &sh.entries[sh.hand]
}
