package memstore

import (
	"math"

	"github.com/headgate/headgate/core/internal/algo"
)

// Beside Redis, the store remembers what Redis last said of each counter, and carries on from
// there when Redis fails. It also learns this process's share of each caller: advance the remembered
// state to now, and whatever more Redis reports was spent by the others. In an outage a cost is then
// charged as cost/share, since the others are taken to go on spending in the same proportion.

const (
	// rememberedPart of the budget may go to counters that only Redis has charged.
	rememberedPart = 4
	// leastWorthRoom is the least that a counter must be used for another to make way for it.
	leastWorthRoom = usedUp / 8
	// fading makes a share follow about the last 64 answers.
	fading = 1 - 1.0/64
	// leastShare is that of one instance in a very large fleet.
	leastShare = 1.0 / 1024
	// firstSurprise is how many calls the others may be found to have made between the first two of this process.
	firstSurprise = 32
	// trustedAnswers is how many it takes for a share to replace Instances altogether.
	trustedAnswers = 8
	// A process that holds mostSlots of a caller's slots is taken to hold all. The rest are its own, on their way.
	mostSlots = 0.75
	// slotRounding keeps a share that was measured a little low from losing a whole slot.
	slotRounding = 0.25
	// unit is 1 in fixed point.
	unit = math.MaxUint16
)

// observe adds an answer to what is known of the caller: this process's cost, and the change in Redis's count.
func (e *entry) observe(own, all int64) {
	// One answer can at most double what is known, or an Adjust or a Reset elsewhere would pass for traffic.
	most := max(e.all-e.own, e.own, firstSurprise*float32(own))
	others := min(max(float32(all-own), -most), most)
	e.tally(float32(own), float32(own)+others)
}

// tally lets the earlier answers fade, and adds one.
func (e *entry) tally(own, all float32) {
	e.own = e.own*fading + own
	e.all = e.all*fading + all
	e.answers = min(e.answers+1, trustedAnswers)
}

// share is the part of a caller's traffic that this process gets. e may be nil.
func (s *Store) share(e *entry) float64 {
	guess := 1 / float64(max(s.Instances, 1))
	if e == nil || e.own <= 0 {
		return guess
	}
	seen := max(float64(e.own/max(e.all, e.own)), leastShare)
	if s.Instances <= 1 {
		return seen
	}
	trust := float64(e.answers) / trustedAnswers
	return trust*seen + (1-trust)*guess
}

// weigh returns what cost stands for across all processes, and marks e as counted here.
func (s *Store) weigh(e *entry, cost int64) int64 {
	e.countedHere = true
	share := s.share(e)
	if share == 1 {
		return cost
	}
	exact := min(max(float64(cost)/share, -algo.MaxUsed), algo.MaxUsed) - float64(e.roundedUp)/unit
	whole := math.Ceil(exact - 1e-6) // up, so that the processes together stay within the limit
	e.roundedUp = uint16(max(whole-exact, 0) * unit)
	if cost > 0 {
		return max(int64(whole), cost)
	}
	return min(int64(whole), cost)
}

// chargeShare adds to a charged op what the other processes are taken to have spent meanwhile. It returns the sum.
func (s *Store) chargeShare(op *algo.Op, e *entry) (amount int64) {
	amount = s.weigh(e, op.Cost)
	// Less than a unit for each process is of use to none.
	if left := op.Remaining() - (amount - op.Cost); left > 0 && float64(left+1)*s.share(e) <= 1 {
		amount += left
	}
	op.Charge(amount - op.Cost)
	return amount
}

// shareOfSlots returns how many of op's slots this process may hold without Redis.
func (s *Store) shareOfSlots(e *entry, op *algo.Op) int64 {
	share := s.share(e)
	if share >= mostSlots || op.Cost > op.Cap {
		return op.Cap
	}
	return max(int64(share*float64(op.Cap)+slotRounding), op.Cost)
}

// DoShare is Do in Redis's place, for this process's share of each counter.
func (s *Store) DoShare(mode algo.Mode, ops []algo.Op) { s.do(mode, ops, true) }

// Remember notes Redis's answer to op, which is not InFlight. With keepHigher it does not
// replace a higher count that was made here, as when Redis answers only some calls.
func (s *Store) Remember(op *algo.Op, keepHigher bool) {
	id := s.Identify(op)
	sh := s.shardOf(id)
	full := s.bytes.Load() >= s.budget/rememberedPart
	added := false
	sh.mu.Lock()
	switch e := sh.find(id); {
	case e != nil:
		s.rememberLocked(op, e, keepHigher)
	case full && worthOf(op) < leastWorthRoom:
		s.dropExpiredLocked(sh, op.Now)
	case op.Load() > 0 || op.Lock != 0:
		e = s.entryLocked(op, id, nil)
		// What was used before this process first saw the caller says nothing of its share, unless it is nothing.
		if op.Charged && op.Load() == op.Cost {
			e.observe(op.Cost, op.Cost)
		}
		s.replaceLocked(op, e, op.Start)
		added = true
	}
	sh.mu.Unlock()
	if added && full {
		s.evictOne(op.Now, usedUp)
	}
}

// rememberLocked is Remember for a counter that is known already. What Redis reports beyond that tells of the others.
func (s *Store) rememberLocked(op *algo.Op, e *entry, keepHigher bool) {
	var own int64
	if op.Charged {
		own = op.Cost
	}
	known := algo.Op{Spec: op.Spec}
	known.State, known.Now, known.Bounds = e.state, op.Now, op.Bounds
	known.Advance()
	spent := op.Load() - known.Load()
	oldest := op.Start
	if op.Kind == algo.Log && op.Used > own {
		oldest = min(max(e.state.Start, op.Now-op.Period+1), op.Start)
	}
	if op.Kind == algo.Log && !e.countedHere {
		// A log's load also falls as its hits leave, so its running total tells better.
		spent = 0
		if op.Fits && e.state.Aux != 0 {
			spent = op.Aux - e.state.Aux
		}
		if op.Used == own {
			spent = own
		}
	}

	// Calls that share a flight wake in any order, so an answer can be older than what is known.
	behind := e.state.At - op.Now
	older := (behind > 0 && behind <= algo.ClockJitter) || (behind == 0 && spent < 0)
	switch {
	case e.countedHere && keepHigher && spent < 0:
		// The higher count stays.
	case e.countedHere:
		// What is known is an estimate, so the difference says nothing of the others.
		s.replaceLocked(op, e, oldest)
	case older:
		e.observe(own, 0)
	default:
		e.observe(own, spent)
		s.replaceLocked(op, e, oldest)
	}
}

// replaceLocked stores Redis's state of a counter. Redis does not tell a log's hits, so they are taken to be spread out from oldest on.
func (s *Store) replaceLocked(op *algo.Op, e *entry, oldest int64) {
	e.set(op)
	e.countedHere, e.roundedUp = false, 0
	if op.Kind == algo.Log {
		s.dropLog(e)
		e.state.Start = oldest
		if !op.Fits {
			e.state.At, e.state.Aux = op.Start, 0
		}
	}
}

// RememberSettle applies to a remembered counter the Settle op that is being sent to Redis.
func (s *Store) RememberSettle(op *algo.Op) {
	id := s.Identify(op)
	sh := s.shardOf(id)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	e := sh.find(id)
	if e == nil || e.countedHere || op.At < e.state.Start {
		return
	}
	// The state's time stays, so that Redis's next answer is not taken for an older one.
	change := min(max(op.Cost, -e.state.Used), algo.MaxUsed-e.state.Used)
	e.state.Used += change
	if op.Kind == algo.Log && e.state.Aux != 0 {
		e.state.Aux += change
	}
	e.own += float32(change)
	e.all += float32(change)
	// Any other lock may be a block.
	if change < 0 && e.state.Lock == op.Lock && e.state.Used < op.Cap {
		e.state.Lock = 0
	}
}

// RememberPayment notes a quota's count in Redis, after what was used in an outage has been added to it.
func (s *Store) RememberPayment(id ID, op *algo.Op) {
	sh := s.shardOf(id)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if e := sh.find(id); e != nil && e.countedHere && e.state.Aux == op.Aux {
		// A lockout that only the others' supposed usage caused ends here. Redis knows of any other.
		s.replaceLocked(op, e, 0)
	}
}

// Hold counts slots that Redis has granted, so that an outage does not grant them again. It reports
// false if this process holds too many, as it may with slots from an outage, of which Redis knows nothing.
// Either way op gets what a later Settle here needs.
func (s *Store) Hold(op *algo.Op) bool {
	ops := [1]algo.Op{*op}
	here := &ops[0]
	s.TakeOne(&ops)
	if !here.Charged {
		op.State = here.State
		return false
	}
	id := s.Identify(op)
	sh := s.shardOf(id)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if e := sh.find(id); e != nil {
		// Slots are a level and not a flow: compare how many were held here, and in all.
		e.tally(float32(here.Used-op.Cost), float32(op.Used-op.Cost))
	}
	op.At = here.At
	return true
}
