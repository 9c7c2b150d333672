// Package memstore counts in this process.
//
// It keeps a keyed 128-bit hash in place of each key, so a counter takes about
// 100 bytes however long its key is; a Log adds 16 bytes an entry. It has no
// goroutine: new counters sweep out expired ones.
package memstore

import (
	"hash/maphash"
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

const shardCount = 64 // one bit each in a lock set

// Store is the in-process store.
type Store struct {
	shards  [shardCount]shard
	mask    uint64
	seeds   [2]maphash.Seed
	maxKeys int64
	keys    atomic.Int64

	// Clock, if set before first use, replaces the system's.
	Clock  func() int64
	base   time.Time
	offset atomic.Int64 // wall clock minus time since base
	synced atomic.Int64
}

// New returns a store that holds at most maxKeys counters.
func New(maxKeys int) *Store {
	s := &Store{
		seeds:   [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		maxKeys: int64(maxKeys),
		base:    time.Now(),
	}
	// Eviction looks at one shard, so each must hold enough to choose from.
	if maxKeys >= shardCount*evictionSample {
		s.mask = shardCount - 1
	}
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

type id struct{ hi, lo uint64 }

func (s *Store) identify(op *algo.Op) id {
	scope := maphash.String(s.seeds[0], op.Name) + uint64(op.Period)<<3 + uint64(op.Kind)
	// The first half is mixed so that one key's counters spread over the table.
	return id{
		hi: maphash.String(s.seeds[0], op.Key) + bits.RotateLeft64(scope*0x9e3779b97f4a7c15, 32),
		lo: maphash.String(s.seeds[1], op.Key) + scope,
	}
}

func (s *Store) shardOf(k id) *shard { return &s.shards[k.hi&s.mask] }

// Do applies mode to ops as one atomic step and fills in their outcomes.
// A Take that needs a new counter in a full store fails with algo.ErrOverloaded.
func (s *Store) Do(mode algo.Mode, ops []algo.Op) {
	var few [4]id
	ids, locks := few[:0], uint64(0)
	for i := range ops {
		k := s.identify(&ops[i])
		ids, locks = append(ids, k), locks|1<<(k.hi&s.mask)
	}
	now := s.now()
	for l := locks; l != 0; l &= l - 1 {
		s.shards[bits.TrailingZeros64(l)].mu.Lock()
	}
	switch mode {
	case algo.Take, algo.Peek:
		s.take(ops, ids, now, mode == algo.Take)
	case algo.Settle:
		for i, k := range ids {
			s.settle(&ops[i], k, now)
		}
	case algo.Reset:
		for _, k := range ids {
			s.forget(k)
		}
	}
	for l := locks; l != 0; l &= l - 1 {
		s.shards[bits.TrailingZeros64(l)].mu.Unlock()
	}
}

// TakeOne is Do for the commonest call, without the bookkeeping of several counters.
func (s *Store) TakeOne(ops *[1]algo.Op) {
	op := &ops[0]
	now := s.now() // first, since it waits for all earlier instructions
	k := s.identify(op)
	sh := s.shardOf(k)
	sh.mu.Lock()
	if e := s.read(op, k, now, true); e == nil {
		s.take(ops[:], []id{k}, now, true)
	} else if algo.Decide(ops[:], true); op.Charged {
		s.write(op, e)
	}
	sh.mu.Unlock()
}

func (s *Store) take(ops []algo.Op, ids []id, now int64, charge bool) {
	var few [4]*entry
	entries, missing := few[:0], false
	for i, k := range ids {
		e := s.read(&ops[i], k, now, charge)
		entries, missing = append(entries, e), missing || e == nil
	}
	if !algo.Decide(ops, charge) || !charge {
		return
	}
	if missing && !s.create(ops, ids, entries, now) {
		return
	}
	for i, e := range entries {
		if ops[i].Charged {
			s.write(&ops[i], e)
		}
	}
}

// read sets op's state to that of its counter at now, and returns the counter if it exists.
// With mayWrite, it stores a counter that it moved because the clock had stepped back.
func (s *Store) read(op *algo.Op, k id, now int64, mayWrite bool) *entry {
	sh := s.shardOf(k)
	e := sh.find(k)
	op.Now, op.Err = now, nil
	if e == nil {
		op.State = algo.State{}
	} else {
		op.State = e.state
	}
	if op.Kind == algo.Quota {
		op.Bounds = sh.periods.Bounds(op.Calendar, now)
	}
	var step int64
	if op.At > now {
		step = op.Rewind()
	}
	op.Advance()
	if op.Kind == algo.Log && e != nil {
		var scratch [1]hit
		l := sh.logOf(e, &scratch)
		l.measure(op, step)
	}
	if step > 0 && mayWrite {
		if l := sh.logs[k]; l != nil {
			l.rewind(step)
		}
		e.set(op)
	}
	return e
}

// create finds or makes the counter of every charged op, or fails the call.
func (s *Store) create(ops []algo.Op, ids []id, entries []*entry, now int64) bool {
	for i, k := range ids {
		op := &ops[i]
		if !op.Charged || entries[i] != nil || s.insert(k, ids, now) {
			continue
		}
		op.Outcome = algo.Outcome{Err: algo.ErrOverloaded}
		if !op.Shadow {
			for j := range ops {
				ops[j].Outcome = op.Outcome
			}
			return false
		}
	}
	for i, k := range ids { // inserting moves entries
		entries[i] = s.shardOf(k).find(k)
	}
	return true
}

// write stores the state of an op that was charged op.Cost.
func (s *Store) write(op *algo.Op, e *entry) {
	if op.Kind == algo.Log {
		if sh := s.shardOf(e.id); sh.logs[e.id] != nil || (op.Used > op.Cost && op.At > e.state.At) {
			sh.ownLog(e).add(op.At, op.Cost, op.Period)
		}
	}
	e.set(op)
}

func (s *Store) settle(op *algo.Op, k id, now int64) {
	sh, before := s.shardOf(k), op.State
	e := sh.find(k)
	op.Err = nil
	switch {
	case op.Cost > 0:
		if e == nil && !s.insert(k, nil, now) {
			op.Err = algo.ErrOverloaded
			return
		}
		e = s.read(op, k, now, true)
		used := op.Used
		op.Charge(op.Cost)
		if op.Cost = op.Used - used; op.Cost > 0 { // debt is capped
			s.write(op, e)
		}
	case e == nil:
	case op.Kind == algo.Log:
		op.State, op.Now = e.state, now
		if sh.ownLog(e).refund(op, before.At) {
			e.set(op)
		}
	case op.Settle(e.state, now):
		e.set(op)
	}
}

func (s *Store) forget(k id) {
	if s.shardOf(k).remove(k) {
		s.keys.Add(-1)
	}
}

// Empty reports whether the store holds no counter.
func (s *Store) Empty() bool { return s.keys.Load() == 0 }
