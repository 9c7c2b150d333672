// Package memstore counts in this process: by itself, or in place of Redis (share.go).
//
// It keeps a keyed 128-bit hash in place of each key, so a counter takes about 100 bytes however
// long its key is; a Log adds 16 bytes an entry. It has no goroutine: new counters clear out expired ones.
//
// Each shard has a lock, and a call takes those that it needs in order. A method whose name ends in
// Locked needs the lock of its counter's shard. Adding or removing an entry moves the shard's others.
package memstore

import (
	"hash/maphash"
	"math"
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

const (
	// shardCount lets a uint64 hold a set of shards.
	shardCount = 64
	// leastDrift, in microseconds, tells a change of the wall clock from the rounding of two readings.
	leastDrift = 1000
)

// Store is the in-process store. Its exported fields may be set before first use.
type Store struct {
	// Clock replaces the system's.
	Clock func() int64
	// OnCrowded hears, once for each rule, that counters in use had to make way.
	OnCrowded func(rule string)
	// Instances is how many processes share a caller of whom nothing is known.
	Instances int

	shards [shardCount]shard
	mask   uint64 // picks an ID's shard; a small store uses only one
	seeds  [2]maphash.Seed
	budget int64 // bytes
	bytes  atomic.Int64
	rules  rules

	base   time.Time
	offset atomic.Int64 // wall clock minus time since base
	synced atomic.Int64 // when the wall clock was last read, as time since base
}

// New returns a store that takes the memory of at most maxKeys counters.
func New(maxKeys int) *Store {
	s := &Store{
		OnCrowded: func(string) {},
		seeds:     [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		budget:    min(int64(maxKeys), math.MaxInt64/entryBytes) * entryBytes,
		base:      time.Now(),
	}
	// Eviction looks at one shard, so each must hold enough to choose from.
	if maxKeys >= shardCount*scanStep {
		s.mask = shardCount - 1
	}
	s.rules.table.Store(&ruleTable{numbers: map[uint64]uint16{}})
	s.offset.Store(s.base.UnixMicro())
	return s
}

// now reads the wall clock once a second, and the cheaper monotonic one otherwise.
func (s *Store) now() int64 {
	if s.Clock != nil {
		return s.Clock()
	}
	since := time.Since(s.base).Microseconds()
	if uint64(since-s.synced.Load()) >= algo.Second {
		s.synced.Store(since)
		t := time.Now()
		since = t.Sub(s.base).Microseconds()
		if drift := t.UnixMicro() - since - s.offset.Load(); drift < -leastDrift || drift > leastDrift {
			s.offset.Store(t.UnixMicro() - since)
		}
	}
	return since + s.offset.Load()
}

// ID stands for a counter's name, key, kind and period.
type ID struct{ hi, lo uint64 }

// Identify returns the ID of op's counter.
func (s *Store) Identify(op *algo.Op) ID {
	scope := maphash.String(s.seeds[0], op.Name) + uint64(op.Period)<<3 + uint64(op.Kind)
	// The first half is mixed so that one key's counters spread over the table.
	return ID{
		hi: maphash.String(s.seeds[0], op.Key) + bits.RotateLeft64(scope*0x9e3779b97f4a7c15, 32),
		lo: maphash.String(s.seeds[1], op.Key) + scope,
	}
}

// Hash returns a number that is spread evenly over counters.
func (id ID) Hash() uint64 { return id.hi }

// previous and block name the entries beside a counter, which are in its shard.
func (id ID) previous() ID { return ID{id.hi, id.lo ^ 1<<63} }
func (id ID) block() ID    { return ID{id.hi, id.lo ^ 1<<62} }

func (s *Store) shardOf(id ID) *shard { return &s.shards[id.hi&s.mask] }

// Do applies mode to ops as one atomic step, and fills in their outcomes.
func (s *Store) Do(mode algo.Mode, ops []algo.Op) { s.do(mode, ops, false) }

// do is Do, or with asShare DoShare.
func (s *Store) do(mode algo.Mode, ops []algo.Op, asShare bool) {
	var few [4]ID
	ids, locks := few[:0], uint64(0)
	for i := range ops {
		id := s.Identify(&ops[i])
		ids = append(ids, id)
		locks |= 1 << (id.hi & s.mask)
	}
	now := s.now()
	for l := locks; l != 0; l &= l - 1 {
		s.shards[bits.TrailingZeros64(l)].mu.Lock()
	}
	if mode == algo.Take || mode == algo.Peek {
		s.takeLocked(ops, ids, now, mode == algo.Take, asShare)
	} else {
		for i, id := range ids {
			s.changeLocked(mode, &ops[i], id, now, asShare)
		}
	}
	for l := locks; l != 0; l &= l - 1 {
		s.shards[bits.TrailingZeros64(l)].mu.Unlock()
	}
	s.shrink(now)
}

// TakeOne is Do for the commonest call, without the bookkeeping of several counters.
func (s *Store) TakeOne(ops *[1]algo.Op) {
	op := &ops[0]
	now := s.now() // first, since it waits for all earlier instructions
	id := s.Identify(op)
	sh := s.shardOf(id)
	sh.mu.Lock()
	e := s.readLocked(op, id, now, true)
	algo.Decide(ops[:], true)
	if op.Charged {
		s.writeLocked(op, id, e, op.Cost)
	}
	sh.mu.Unlock()
	if s.bytes.Load() > s.budget {
		s.shrink(now)
	}
}

func (s *Store) takeLocked(ops []algo.Op, ids []ID, now int64, charge, asShare bool) {
	for i, id := range ids {
		e := s.readLocked(&ops[i], id, now, charge)
		if asShare && ops[i].Kind == algo.InFlight {
			ops[i].Cap = s.shareOfSlots(e, &ops[i])
		}
	}
	algo.Decide(ops, charge)
	for i, id := range ids {
		op := &ops[i]
		if !op.Charged {
			continue
		}
		e := s.shardOf(id).find(id)
		amount := op.Cost
		if asShare && op.Kind != algo.InFlight {
			e = s.entryLocked(op, id, e)
			amount = s.chargeShare(op, e)
		}
		s.writeLocked(op, id, e, amount)
	}
}

// readLocked sets op's state to that of its counter at now, and returns the counter if it exists.
// With mayWrite, it stores what cannot wait for a charge: a step back of the clock, or a quota's later end.
func (s *Store) readLocked(op *algo.Op, id ID, now int64, mayWrite bool) *entry {
	sh := s.shardOf(id)
	e := sh.find(id)
	op.Now, op.Err = now, nil
	if op.Kind == algo.Quota {
		op.Bounds = sh.periods.Bounds(op.Calendar, now)
	}
	if e == nil {
		op.State = algo.State{}
		op.Advance()
		return nil
	}
	op.State = e.state
	var step int64
	if op.At > now {
		step = op.Rewind()
	}
	inPeriod := op.Kind == algo.Quota && !op.HasEnded(&op.State)
	storedEnd := op.Aux
	op.Advance()
	endMoved := inPeriod && op.Aux != storedEnd
	if op.Kind == algo.Log {
		var scratch [spreadHits]hit
		l := sh.logOf(e, &scratch)
		l.measure(op, step)
	}
	if mayWrite && (step > 0 || endMoved) {
		if op.Kind == algo.Log {
			s.ownLog(e).rewind(step)
		}
		e.set(op)
	}
	return e
}

// writeLocked stores op's advanced state, in which amount has been charged. e is its counter, if that exists.
func (s *Store) writeLocked(op *algo.Op, id ID, e *entry, amount int64) {
	if op.Kind == algo.Quota && holdsEndedPeriod(op, e) {
		s.keepPreviousLocked(op, id, e.state)
		e = s.shardOf(id).find(id) // it may have moved
	}
	e = s.entryLocked(op, id, e)
	if op.Kind == algo.Log {
		s.addHit(op, e, amount)
	}
	e.set(op)
}

// entryLocked returns e, or if that is nil the entry under id, which it adds to op's rule if need be.
func (s *Store) entryLocked(op *algo.Op, id ID, e *entry) *entry {
	if e != nil {
		return e
	}
	sh := s.shardOf(id)
	if e = sh.find(id); e != nil {
		return e
	}
	s.dropExpiredLocked(sh, op.Now)
	e = sh.add(id)
	e.rule = s.rules.number(maphash.String(s.seeds[0], op.Name), op.Name)
	s.addBytes(e, entryBytes)
	return e
}

func (s *Store) forgetLocked(id ID) {
	sh := s.shardOf(id)
	if e := sh.find(id); e != nil {
		s.dropLog(e)
		s.addBytes(e, -entryBytes)
		sh.remove(id)
	}
}
