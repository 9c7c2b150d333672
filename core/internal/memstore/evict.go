package memstore

import (
	"math"
	"slices"

	"github.com/headgate/headgate/core/internal/algo"
)

const (
	sweepSample    = 2 // more than one, so that sweeping outruns inserting
	evictionSample = 64
	enoughChoice   = 8
)

// ticks is a time in units of about a second, rounded up.
func ticks(t int64) uint32 { return uint32(min(t>>20+1, math.MaxUint32)) }

// set stores op's state, and what eviction must know without having op's limit.
func (e *entry) set(op *algo.Op) {
	// Field by field: a block copy stalls on the fields that were just written.
	e.state.At, e.state.Start, e.state.Used, e.state.Aux, e.state.Lock = op.At, op.Start, op.Used, op.Aux, op.Lock
	e.held = 0
	left := op.Remaining()
	e.fill = 1 - float32(left)/float32(max(op.Cap, 1))
	// Twice the period covers every window, so only a slow bucket needs arithmetic.
	end := max(op.At+2*op.Period, op.Lock)
	switch {
	case op.Kind == algo.InFlight && op.Used > 0:
		end, e.held = math.MaxInt64, math.MaxUint32
	case left == 0:
		e.held = ticks(op.OpenAt())
		fallthrough
	case op.Used > op.N || op.Kind == algo.Quota:
		end = max(end, op.WholeAt()+op.Period)
	}
	e.expires = ticks(end)
}

// insert adds an empty counter, making room if need be, but never at the cost
// of an exhausted counter or one of keep. It reports whether there was room.
func (s *Store) insert(k id, keep []id, now int64) bool {
	sh, tick := s.shardOf(k), ticks(now)
	for range min(sweepSample, len(sh.entries)) {
		if e := sh.turn(); e.expires < tick && !slices.Contains(keep, e.id) {
			s.forget(e.id)
		}
	}
	if s.keys.Add(1) > s.maxKeys {
		s.keys.Add(-1)
		victim := sh.leastUsed(keep, tick)
		if victim == nil {
			return false
		}
		sh.remove(victim.id)
	}
	sh.add(k)
	return true
}

func (sh *shard) leastUsed(keep []id, tick uint32) (least *entry) {
	choices := 0
	for range min(evictionSample, len(sh.entries)) {
		e := sh.turn()
		if e.held >= tick || slices.Contains(keep, e.id) {
			continue
		}
		if e.expires < tick {
			return e
		}
		if least == nil || e.fill < least.fill {
			least = e
		}
		if choices++; choices == enoughChoice {
			break
		}
	}
	return least
}

// turn returns the next entry in a round over a shard that is not empty.
func (sh *shard) turn() *entry {
	if sh.hand++; sh.hand >= len(sh.entries) {
		sh.hand = 0
	}
	return &sh.entries[sh.hand]
}
