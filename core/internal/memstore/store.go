// Package memstore counts in this process: by itself, or in place of Redis (share.go).
//
// It keeps a keyed 128-bit hash in place of each key, so a counter takes about 100 bytes however
// long its key is; a Log adds 16 bytes an entry. It has no goroutine: new counters sweep out expired ones.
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

const shardCount = 64 // one bit each in a lock set

// Store is the in-process store. Its exported fields may be set before first use.
type Store struct {
	// Clock replaces the system's.
	Clock func() int64
	// OnCrowded hears, once for each rule, that counters in use had to make way.
	OnCrowded func(rule string)
	// Instances is how many processes share a caller of whom nothing is known.
	Instances int

	shards [shardCount]shard
	mask   uint64
	seeds  [2]maphash.Seed
	budget int64 // bytes
	bytes  atomic.Int64
	rules  rules

	base   time.Time
	offset atomic.Int64 // wall clock minus time since base
	synced atomic.Int64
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
		// Rounding differs by a microsecond from one reading to the next.
		if drift := t.UnixMicro() - since - s.offset.Load(); drift < -1000 || drift > 1000 {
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
func (k ID) Hash() uint64 { return k.hi }

// previous and block name the entries beside a counter, which are in its shard.
func (k ID) previous() ID { return ID{k.hi, k.lo ^ 1<<63} }
func (k ID) block() ID    { return ID{k.hi, k.lo ^ 1<<62} }

func (s *Store) shardOf(k ID) *shard { return &s.shards[k.hi&s.mask] }

// Do applies mode to ops as one atomic step, and fills in their outcomes.
func (s *Store) Do(mode algo.Mode, ops []algo.Op) { s.do(mode, ops, false) }

// do is Do. With forFleet, it counts for all the processes of which this is one.
func (s *Store) do(mode algo.Mode, ops []algo.Op, forFleet bool) {
	var few [4]ID
	ids, locks := few[:0], uint64(0)
	for i := range ops {
		k := s.Identify(&ops[i])
		ids = append(ids, k)
		locks |= 1 << (k.hi & s.mask)
	}
	now := s.now()
	for l := locks; l != 0; l &= l - 1 {
		s.shards[bits.TrailingZeros64(l)].mu.Lock()
	}
	if mode == algo.Take || mode == algo.Peek {
		s.takeLocked(ops, ids, now, mode == algo.Take, forFleet)
	} else {
		for i, k := range ids {
			s.changeLocked(mode, &ops[i], k, now, forFleet)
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
	k := s.Identify(op)
	sh := s.shardOf(k)
	sh.mu.Lock()
	e := s.readLocked(op, k, now, true)
	algo.Decide(ops[:], true)
	if op.Charged {
		s.writeLocked(op, k, e, op.Cost)
	}
	sh.mu.Unlock()
	if s.bytes.Load() > s.budget {
		s.shrink(now)
	}
}

func (s *Store) takeLocked(ops []algo.Op, ids []ID, now int64, charge, forFleet bool) {
	for i, k := range ids {
		e := s.readLocked(&ops[i], k, now, charge)
		if forFleet && ops[i].Kind == algo.InFlight {
			ops[i].Cap = s.shareOfSlots(e, &ops[i])
		}
	}
	algo.Decide(ops, charge)
	for i, k := range ids {
		op := &ops[i]
		if !op.Charged {
			continue
		}
		e := s.shardOf(k).find(k)
		amount := op.Cost
		if forFleet && op.Kind != algo.InFlight {
			e = s.entryLocked(op, k, e)
			amount = s.chargeShare(op, e)
		}
		s.writeLocked(op, k, e, amount)
	}
}

// readLocked sets op's state to that of its counter at now, and returns the counter if it exists.
// With mayWrite, it stores what cannot wait for a charge: a step back of the clock, or a quota's later end.
func (s *Store) readLocked(op *algo.Op, k ID, now int64, mayWrite bool) *entry {
	sh := s.shardOf(k)
	e := sh.find(k)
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
	running := op.Kind == algo.Quota && !op.HasEnded(&op.State)
	end := op.Aux
	op.Advance()
	carriedOn := running && op.Aux != end
	if op.Kind == algo.Log {
		var scratch [spreadHits]hit
		l := sh.logOf(e, &scratch)
		l.measure(op, step)
	}
	if mayWrite && (step > 0 || carriedOn) {
		if op.Kind == algo.Log {
			s.ownLog(e).rewind(step)
		}
		e.set(op)
	}
	return e
}

// writeLocked stores op's advanced state, in which amount has been charged. e is its counter, if that exists.
func (s *Store) writeLocked(op *algo.Op, k ID, e *entry, amount int64) {
	if op.Kind == algo.Quota && e != nil && e.state.Used > 0 && op.HasEnded(&e.state) {
		s.keepPreviousLocked(op, k, e.state)
		e = s.shardOf(k).find(k)
	}
	e = s.entryLocked(op, k, e)
	// Most keys are seen once, so a log of one instant is kept in its entry alone.
	if op.Kind == algo.Log && (s.shardOf(k).logs[k] != nil || (op.Used > amount && op.At > e.state.Start)) {
		l := s.ownLog(e)
		l.add(op.At, amount, op.Period)
		s.accountLog(e, l)
		l.findLeaving(op, 0)
	} else if op.Kind == algo.Log {
		op.Leaving = op.At
	}
	e.set(op)
}

// entryLocked returns e, or if that is nil the entry under k, which it adds to op's rule if need be.
func (s *Store) entryLocked(op *algo.Op, k ID, e *entry) *entry {
	if e != nil {
		return e
	}
	sh := s.shardOf(k)
	if e = sh.find(k); e != nil {
		return e
	}
	s.sweepLocked(sh, op.Now)
	e = sh.add(k)
	e.rule = s.rules.number(maphash.String(s.seeds[0], op.Name), op.Name)
	s.account(e, entryBytes)
	return e
}

func (s *Store) forgetLocked(k ID) {
	sh := s.shardOf(k)
	if e := sh.find(k); e != nil {
		s.dropLog(e)
		s.account(e, -entryBytes)
		sh.remove(k)
	}
}
