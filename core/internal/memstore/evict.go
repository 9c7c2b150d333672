package memstore

import (
	"math"
	"math/rand/v2"

	"github.com/headgate/headgate/core/internal/algo"
)

const (
	// entryBytes is about what a counter takes, its share of the table included.
	entryBytes = 100
	// expirySample is more than one, so that expired entries leave faster than new ones come.
	expirySample = 2
	// scanStep is how many entries eviction looks at under one lock, and candidates how many it chooses from.
	scanStep   = 64
	candidates = 8
	// idleSlotsKept is how long a counter that holds no slots stays, since its share is still worth knowing.
	idleSlotsKept = 60 * algo.Second
)

// An entry's worth says how late it is evicted. Up to usedUp, it is the percentage of its allowance that is used.
const (
	noLoss        = -1 // less than any entry in use is worth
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
		end += idleSlotsKept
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

// dropExpiredLocked removes a few of the shard's entries if they have expired.
func (s *Store) dropExpiredLocked(sh *shard, now int64) {
	for range min(expirySample, len(sh.entries)) {
		if e := sh.nextInTurn(); e.expires < ticks(now) {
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
// The rule is reported if what it lost was worth at least worthReporting.
func (s *Store) evictOne(now int64, worthReporting int) (freed bool) {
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
		if lost >= worthReporting && !crowded.reported.Swap(true) {
			s.OnCrowded(crowded.name)
		}
		return true
	}
	return false
}

// evictLocked looks at some of a shard's entries. It removes one that has expired, or shortens a long
// log of the rule, or removes the least used of the rule's counters. lost is that counter's worth, or noLoss.
func (s *Store) evictLocked(sh *shard, rule uint16, tick uint32) (lost int, freed bool) {
	var least *entry
	seen := 0
	for range min(scanStep, len(sh.entries)) {
		e := sh.nextInTurn()
		if e.expires < tick {
			s.forgetLocked(e.id)
			return noLoss, true
		}
		if e.rule != rule {
			continue
		}
		if l := sh.logs[e.id]; l != nil && len(l.hits) > shortLog {
			l.halve()
			s.countLogBytes(e, l)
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
		return noLoss, false
	}
	lost = int(least.worth)
	s.forgetLocked(least.id)
	return lost, true
}

// nextInTurn returns the next entry in a round over a shard that is not empty.
func (sh *shard) nextInTurn() *entry {
	sh.hand++
	if sh.hand >= len(sh.entries) {
		sh.hand = 0
	}
	return &sh.entries[sh.hand]
}
