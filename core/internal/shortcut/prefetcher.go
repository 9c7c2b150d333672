package shortcut

import (
	"sync/atomic"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/background"
	"github.com/headgate/headgate/core/internal/memstore"
)

const (
	// longestLife bounds how long before its use a unit was charged, and how long an unused one is kept from others.
	longestLife = time.Second
	// livesPerPeriod shortens a slice's life under a short period.
	livesPerPeriod = 4
	// endsPerLife is how many instants in a life slices may end at. Those that end together share a round trip.
	endsPerLife = 8
	// tripsPerLife is how many round trips must fit in a life for a slice to be worth fetching.
	tripsPerLife = 4
	// partOfRoom keeps a slice to this part of what is left, so that slices shrink away as the limit nears.
	partOfRoom = 16
	// leastParts is how many slices must still fit when Redis charges one, since others may have spent meanwhile.
	leastParts = partOfRoom / 2
	// leastCalls is how many calls a slice must serve to pay for its fetch and its refund.
	leastCalls = 2
	// longestName bounds the name and key that a slice keeps for its refund.
	longestName = 512
)

// Prefetcher holds units that were charged in Redis ahead of their use. It is safe for concurrent use.
//
// The table has each busy counter's latest slice, which goes fetching → open → ended. The first call that finds it
// ended or too small starts the next, of twice what this one served. So a counter that goes quiet fetches nothing.
// A counter's first entry is the call that showed it to be busy, as a slice that has ended.
type Prefetcher struct {
	// Fetch charges op in Redis, and reports whether that worked.
	Fetch func(op *algo.Op) bool
	// Refund applies a Settle op in Redis.
	Refund func(op algo.Op)
	// Background runs those two.
	Background *background.Group
	Now        func() time.Duration
	// Patience is how long a call may wait for them. Over a slower link it is not asked to.
	Patience time.Duration

	latest table[Slice]
	closed atomic.Bool
}

// A Slice is one charge in Redis, handed out bit by bit.
type Slice struct {
	id    memstore.ID
	state sliceState
	// charge is the Take, whose Cost is the slice's size. It does not change once the slice is open.
	charge algo.Op
	left   int64 // not handed out
	calls  int
	// trip is that of the fetch, or until it is over that of the slice before.
	trip  Trip
	ends  time.Duration
	timer *time.Timer

	fetched <-chan struct{}
	awaited int64 // by the calls that wait for the fetch
}

type sliceState uint8

const (
	fetching sliceState = iota
	open
	ended
)

func lifeOf(spec *algo.Spec) time.Duration {
	return min(longestLife, time.Duration(spec.Period)*time.Microsecond/livesPerPeriod)
}

// Any reports whether some counter is busy.
func (p *Prefetcher) Any() bool { return !p.latest.isEmpty() }

// Learn takes note of Redis's answer to a Take that may prefetch. If its counter is busy, the next call fetches a slice.
func (p *Prefetcher) Learn(id memstore.ID, op *algo.Op, trip Trip) {
	life := lifeOf(&op.Spec)
	hasRoom := op.Charged && op.Remaining()/partOfRoom >= leastCalls*op.Cost
	if !hasRoom || trip.Answered-trip.Asked > life/tripsPerLife || len(op.Name)+len(op.Key) > longestName {
		return
	}
	sh := p.latest.shardOf(id)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if p.closed.Load() || sh.busy[id] != nil || !sh.turnsBusyLocked(id, trip.Answered, pace{interval: life / leastCalls, lead: 1}) {
		return
	}
	s := &Slice{id: id, state: ended, charge: op.Clone(), trip: trip}
	s.timer = time.AfterFunc(life, func() { p.expire(s) })
	p.latest.putLocked(id, s)
}

// Take charges op to a slice if it can. It then fills in op's outcome, and returns the slice.
//
// Otherwise it may return a channel that is worth a short wait: once that is closed, there is a new slice,
// or else Redis has back what the old one left.
func (p *Prefetcher) Take(id memstore.ID, op *algo.Op, now time.Duration) (from *Slice, wait <-chan struct{}) {
	sh := p.latest.shardOf(id)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	s := sh.busy[id]
	switch {
	case s == nil:
		return nil, nil
	case s.charge.Spec != op.Spec:
		return nil, p.ifQuick(s, p.dropLocked(s))
	case s.state == fetching && s.awaited+op.Cost <= s.charge.Cost:
		s.awaited += op.Cost
		return nil, p.ifQuick(s, s.fetched)
	case s.state == fetching:
		return nil, nil
	case !s.takeLocked(op.Cost, now):
		return nil, p.ifQuick(s, p.replaceLocked(s, op.Cost))
	}
	s.calls++
	if op.OnCharge != nil {
		op.OnCharge()
	}
	op.Outcome = s.charge.Outcome
	op.Used -= s.left
	op.Now += max(now-s.trip.Answered, 0).Microseconds()
	return s, nil
}

// ifQuick returns wait, or nil if it would not be over in time, to judge by s's round trip.
func (p *Prefetcher) ifQuick(s *Slice, wait <-chan struct{}) <-chan struct{} {
	if s.trip.Answered-s.trip.Asked > p.Patience {
		return nil
	}
	return wait
}

// Held returns nil unless this process has units of a counter to hand out, or is fetching some.
// The channel is closed once the fetch is over.
func (p *Prefetcher) Held(id memstore.ID) (fetched <-chan struct{}) {
	sh := p.latest.shardOf(id)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	s := sh.busy[id]
	if s != nil && (s.state == fetching || (s.state == open && s.left > 0)) {
		return s.fetched
	}
	return nil
}

// takeLocked hands out amount, or takes -amount back, if the slice is open and can.
func (s *Slice) takeLocked(amount int64, now time.Duration) bool {
	if s.state != open || now >= s.ends || s.left < amount {
		return false
	}
	s.left -= amount
	return true
}

// Correct adds amount to what a call took from s. If it reports false, the correction must be made in Redis.
func (p *Prefetcher) Correct(s *Slice, amount int64) bool {
	sh := p.latest.shardOf(s.id)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	return s.takeLocked(amount, p.Now())
}

// Return gives back what a refused call took from s: to s itself while that is open, and otherwise to Redis.
func (p *Prefetcher) Return(s *Slice, amount int64) {
	if !p.Correct(s, -amount) {
		p.refundLater(s, amount)
	}
}

func (p *Prefetcher) refundLater(s *Slice, amount int64) (refunded <-chan struct{}) {
	refund := s.charge
	refund.Cost = -amount
	return p.Background.Go(func() { p.Refund(refund) })
}

// replaceLocked ends a slice that cannot serve cost, and fetches the next unless the limit is near.
func (p *Prefetcher) replaceLocked(old *Slice, cost int64) <-chan struct{} {
	used := old.charge.Cost - old.left
	room := old.charge.Remaining() + old.left
	size := min(2*max(used, leastCalls*cost), room/partOfRoom)
	if size < leastCalls*cost || p.closed.Load() {
		return p.dropLocked(old)
	}
	p.endLocked(old)
	next := &Slice{id: old.id, state: fetching, trip: old.trip, awaited: cost}
	next.charge = algo.Op{Name: old.charge.Name, Key: old.charge.Key, Spec: old.charge.Spec, Cost: size}
	next.fetched = p.Background.Go(func() { p.fetch(next) })
	p.latest.putLocked(next.id, next)
	return next.fetched
}

func (p *Prefetcher) fetch(s *Slice) {
	op := s.charge
	op.Cap -= (leastParts - 1) * op.Cost // so it fits only if that many would
	asked := p.Now()
	charged := p.Fetch(&op)

	sh := p.latest.shardOf(s.id)
	sh.mu.Lock()
	dropped := s.state == ended
	if charged && !dropped {
		p.openLocked(s, &op, Trip{asked, p.Now()})
	} else {
		p.dropLocked(s)
	}
	sh.mu.Unlock()
	if charged && dropped {
		op.Cap = s.charge.Cap
		p.Refund(op.Refund())
	}
}

func (p *Prefetcher) openLocked(s *Slice, charge *algo.Op, trip Trip) {
	life := lifeOf(&charge.Spec)
	lifeEnds := (trip.Asked + life).Truncate(life / endsPerLife)
	// Counted from when it was asked for, the window cannot have turned in Redis before it does here.
	windowEnds := trip.Asked + time.Duration(charge.WindowLeft())*time.Microsecond

	s.state = open
	s.charge.Outcome = charge.Outcome
	s.left = charge.Cost
	s.trip = trip
	s.ends = min(lifeEnds, windowEnds)
	s.timer = time.AfterFunc(s.ends-trip.Answered, func() { p.expire(s) })
}

// expire ends a slice whose time is up. One that was worth its fetch stays listed for a life, to size the next.
func (p *Prefetcher) expire(s *Slice) {
	sh := p.latest.shardOf(s.id)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if s.state == ended || s.calls < leastCalls {
		p.dropLocked(s)
		return
	}
	p.endLocked(s)
	s.timer.Reset(lifeOf(&s.charge.Spec))
}

// endLocked stops a slice from serving. If Redis has something to get back, the channel is closed once it has.
func (p *Prefetcher) endLocked(s *Slice) (refunded <-chan struct{}) {
	was := s.state
	s.state = ended
	if s.timer != nil {
		s.timer.Stop()
	}
	switch {
	case was == fetching:
		return s.fetched // the fetch refunds it
	case was == ended || s.left == 0:
		return nil
	}
	return p.refundLater(s, s.left)
}

// dropLocked is endLocked for a counter that is to go to Redis until it is found busy again.
func (p *Prefetcher) dropLocked(s *Slice) (refunded <-chan struct{}) {
	p.latest.removeLocked(s.id, s)
	return p.endLocked(s)
}

// Drop ends a counter's slice. It may return a channel that is worth a short wait, for Redis to have back what was left.
func (p *Prefetcher) Drop(id memstore.ID) (refunded <-chan struct{}) {
	sh := p.latest.shardOf(id)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if s := sh.busy[id]; s != nil {
		return p.ifQuick(s, p.dropLocked(s))
	}
	return nil
}

// Close ends every slice, and fetches no more. The refunds run in the background.
func (p *Prefetcher) Close() {
	p.closed.Store(true)
	for i := range p.latest.shards {
		sh := &p.latest.shards[i]
		sh.mu.Lock()
		for _, s := range sh.busy {
			p.dropLocked(s)
		}
		sh.mu.Unlock()
	}
}
