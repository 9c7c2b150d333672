package algo

import (
	"math"
	"math/bits"
)

// Advance brings a stored State to op.Now. It changes nothing that is stored:
// counters are written only when charged, so polling earns what waiting earns.
// A Log is advanced by the store that holds its entries.
func (op *Op) Advance() {
	s := &op.State
	if s.At > op.Now {
		op.Rewind()
	}
	if s.Lock <= op.Now {
		s.Lock = 0
	}
	t := max(op.Now, s.At)
	switch op.Kind {
	case Bucket:
		s.Used, s.Aux = op.refill(s, t)
	case Fixed:
		if t-s.Start >= op.Period {
			s.Used = 0
		}
	case Sliding:
		if age := t - s.Start; age >= 2*op.Period {
			s.Used, s.Aux = 0, 0
		} else if age >= op.Period {
			s.Start, s.Used, s.Aux = s.Start+op.Period, 0, s.Used
		}
		// Once nothing counts, the next request opens a window. Late in this one, it would be forgotten too soon.
		s.At = t
		if s.Used == 0 && op.Load() == 0 {
			s.Aux = 0
		}
	case Quota:
		op.advanceQuota()
	case Log, InFlight:
	}
	if s.Used == 0 && (op.Kind != Sliding || s.Aux == 0) {
		s.Start = t
	}
	s.At = t
	s.Start = max(s.Start, t-MaxAge)
}

// Rewind moves a stored State back to op.Now if the clock has stepped back, and returns the step.
// The counter then carries on from where it was, having earned nothing. A Take must store the
// result even if it is refused, or the counter would stand still until the clock had caught up.
func (op *Op) Rewind() (step int64) {
	s := &op.State
	step = s.At - op.Now
	waitedOut := int64(ClockJitter)
	if op.Kind == Log {
		// Waiting out a step this small costs a long log less than merging its entries does.
		waitedOut = max(waitedOut, op.Period/LogSamples)
	}
	if step <= waitedOut {
		return 0
	}
	s.At -= step
	s.Start -= step
	s.Lock = max(s.Lock-step, 0)
	// A quota ends on a date. That moves only if the caller would wait for longer than a period more.
	if op.Kind == Quota && step > op.Period {
		s.Aux -= step
	}
	return step
}

// refill returns the tokens missing from a bucket at t, and the part earned of the next.
func (sp *Spec) refill(s *State, t int64) (missing, part int64) {
	if s.Used == 0 {
		return 0, 0
	}
	earned, part := mulDiv(t-s.At, sp.N, s.Aux, sp.Period)
	if earned >= s.Used {
		return 0, 0
	}
	return s.Used - earned, part
}

// Load is how much of the capacity is taken.
func (op *Op) Load() int64 {
	if op.Kind != Sliding || op.Aux == 0 {
		return op.Used
	}
	// Rounding down lets a client that is just over its rate get all of its rate.
	carried, _ := mulDiv(op.Aux, op.Period-(op.At-op.Start), 0, op.Period)
	return op.Used + carried
}

// Charge adds cost to an advanced State, whether or not it fits. The charge that uses up the allowance starts a lockout.
func (op *Op) Charge(cost int64) {
	hadRoom := op.Lockout > 0 && op.Load() < op.Cap
	op.Charged = true
	op.Used = min(op.Used+cost, MaxUsed)
	if op.Kind == Log {
		op.Start = op.At
	}
	if hadRoom && op.Load() >= op.Cap {
		op.Lock = max(op.Lock, op.At+op.Lockout)
	}
}

// Credit takes up to amount off the load of an advanced State, and returns how much that was.
func (op *Op) Credit(amount int64) int64 {
	load := op.Load()
	amount = min(amount, load)
	if op.Kind == Sliding && amount > op.Used {
		// The rest comes off the window before, of which only a part still counts.
		left := op.Period - (op.At - op.Start)
		op.Aux, _ = mulDiv(load-amount, op.Period, left-1, left)
	}
	op.Used = max(op.Used-amount, 0)
	if op.Kind == Bucket && op.Used == 0 {
		op.Aux = 0
	}
	return amount
}

// LiftLockout ends the lockout of a counter that has room again. A block, which ends at blockEnd, stays.
func (op *Op) LiftLockout(blockEnd int64) {
	// Under a limit that has no lockout, the lock can only be a block.
	if op.Lockout > 0 && op.Load() < op.Cap {
		op.Lock = min(op.Lock, blockEnd)
	}
}

// GiveBack applies a refund of -op.Cost to the stored state at op.Now, and reports whether the
// result must be stored. charge is the state that the first charge left.
func (op *Op) GiveBack(stored, charge State) bool {
	op.State = stored
	steppedBack := op.Rewind() > 0 || charge.At-op.Now > ClockJitter
	if steppedBack && op.Kind != Quota && op.Kind != InFlight {
		return false // nothing tells which window the charge was in
	}
	op.Advance()
	if op.Lock != 0 && op.Lockout > 0 && op.Kind != Quota {
		// Judge as of when the lockout began: a refunded request must not have caused it.
		op.State = stored
	}
	s, back := &op.State, -op.Cost
	from := &s.Used // the count that holds the charge
	switch {
	case charge.At < s.Start && op.Kind == Sliding && charge.At >= s.Start-op.Period:
		from = &s.Aux
	case charge.At < s.Start:
		return false // its window is over, or the counter was reset
	case op.Kind == Bucket:
		// What has refilled since then was given back already.
		left, _ := op.refill(&charge, max(s.At, charge.At))
		if left > 0 && back >= min(left, s.Used) {
			s.Aux = 0
		}
		back = min(back, left)
	}
	back = min(back, *from)
	*from -= back
	return back > 0
}

// mulDiv returns (a*b + c) / d and its remainder, saturating at math.MaxInt64.
// No argument is negative.
func mulDiv(a, b, c, d int64) (quo, rem int64) {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	lo, carry := bits.Add64(lo, uint64(c), 0)
	if hi += carry; hi >= uint64(d) {
		return math.MaxInt64, 0
	}
	q, r := bits.Div64(hi, lo, uint64(d))
	return int64(min(q, math.MaxInt64)), int64(r)
}
