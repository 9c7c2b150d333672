package algo

// slotRetry is the wait advised for a full InFlight limit, whose real wait nobody knows.
const slotRetry = Second

// Remaining is how many more units would pass now.
func (op *Op) Remaining() int64 {
	if op.Lock != 0 {
		return 0
	}
	return max(op.Cap-op.Load(), 0)
}

// Overage is how far a Quota admits beyond its plan.
func (sp *Spec) Overage() int64 {
	if sp.Kind != Quota {
		return 0
	}
	return sp.Cap - sp.N
}

// ReadyAt is the first instant at which op's state has room for its cost. Its cost is at most Cap.
func (op *Op) ReadyAt() int64 {
	room := op.Cap - op.Cost
	if op.Kind == Log && op.Used > room {
		return max(op.Leaving+op.Period, op.Lock, op.Now)
	}
	return op.drainedAt(room)
}

// WholeAt is the first instant at which all of the allowance is back.
func (op *Op) WholeAt() int64 { return op.drainedAt(0) }

// drainedAt is when the load will have fallen to level, and any lockout be over.
func (op *Op) drainedAt(level int64) int64 {
	if op.Load() <= level {
		return max(op.Now, op.Lock)
	}
	var t int64
	switch op.Kind {
	case Bucket:
		// The tokens above level, less the part that is earned already, at N a period and rounded up.
		wait := int64(Forever)
		if op.N > 0 {
			wait, _ = mulDiv(op.Used-level-1, op.Period, op.Period-op.Aux+op.N-1, op.N)
		}
		t = op.At + min(wait, Forever)
	case Fixed, Log:
		t = op.Start + op.Period
	case Sliding:
		end, fading, mayWeigh := op.Start+op.Period, op.Aux, level-op.Used
		if mayWeigh < 0 { // the present window must fade too, which it does during the next
			end, fading, mayWeigh = end+op.Period, op.Used, level
		}
		// The fading window weighs little enough once less than this is left until end.
		left, _ := mulDiv(mayWeigh+1, op.Period, fading-1, fading)
		t = end - left + 1
	case Quota:
		t = op.PeriodEnd()
	case InFlight:
		t = op.Now + slotRetry
	}
	return max(t, op.Lock, op.Now)
}

// WindowLeft is how much longer a charge counts as of the present window or period. A bucket has none, and gets Forever.
func (op *Op) WindowLeft() int64 {
	switch op.Kind {
	case Fixed, Sliding:
		return op.Start + op.Period - op.Now
	case Quota:
		return op.PeriodEnd() - op.Now
	default:
		return Forever
	}
}

// FillTime is how long an empty bucket takes to fill, saturating past Forever.
func (sp *Spec) FillTime() int64 {
	if sp.N == 0 {
		return 0
	}
	t, _ := mulDiv(sp.Cap, sp.Period, sp.N-1, sp.N)
	return t
}
