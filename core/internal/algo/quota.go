package algo

// A quota's state records when its period ends. If the schedule changes, the usage is carried to
// the new boundary that is nearest to that end. lua/advance.lua and lua/quota.lua are the twins of this file.

// PeriodUse is what was used in a quota's period. The zero PeriodUse is of no period.
type PeriodUse struct{ Used, End int64 }

// HasEnded reports whether the period of a stored state is over at op.Now.
// One that has reached its recorded end stays over, whatever the schedule becomes. Under a new schedule, so is one whose
// end is nearer to the start of the present period than to its end. It brings op.Bounds up to date.
func (op *Op) HasEnded(s *State) bool {
	b := &op.Bounds
	if op.Now < b.From || op.Now >= b.Until {
		b.From, b.Until = op.Calendar.Bounds(op.Now)
	}
	return s.Aux <= op.Now || s.Aux-b.From < b.Until-s.Aux
}

// advanceQuota starts a new period if the stored one is over, and otherwise fits its end to the schedule.
func (op *Op) advanceQuota() {
	s, b := &op.State, &op.Bounds
	switch {
	case op.HasEnded(s):
		// A short period runs on, or a caller who picks its own schedule could have a new allowance every second.
		tooShort := 2*(b.Until-s.Aux) < b.Until-b.From
		s.Used = 0
		s.Aux = b.Until
		if tooShort {
			_, s.Aux = op.Calendar.Bounds(b.Until)
		}
	case s.Aux < b.Until:
		s.Aux = b.Until
	case s.Aux > b.Until:
		// The end is recorded only if it moves later. An earlier one is found when its boundary comes.
		if _, next := op.Calendar.Bounds(b.Until); s.Aux < next && s.Aux-b.Until >= next-s.Aux {
			s.Aux = next
		}
	}
}

// PeriodEnd is when the period of an advanced state ends.
func (op *Op) PeriodEnd() int64 {
	if op.Aux == op.Bounds.Until {
		return op.Aux
	}
	return op.Calendar.Nearest(op.Aux)
}

// KeepFor is how long a period's usage stays readable after its end: the longest that the next one can be.
func (sp *Spec) KeepFor() int64 { return sp.Period * 3 / 2 }

// precedes reports whether the period of one state is an earlier one than that of another. The ends
// of two periods are about half a period apart at least, so nearer ones belong to one period that was moved.
func (sp *Spec) precedes(earlier, later *State) bool {
	return earlier.At < later.Start && later.Aux-earlier.Aux >= sp.Period/3
}

// ForCorrection returns the spec under which an earlier charge is corrected. The schedule may have
// changed since, so it has none, and a period ends just when its state says.
func (sp *Spec) ForCorrection() Spec {
	without := *sp
	without.Calendar = Calendar{}
	return without
}

// FollowCharge gives an advanced state that has no period, for lack of a calendar, that of charge or the one after.
func (op *Op) FollowCharge(charge *State) {
	if op.Kind != Quota || op.Calendar.Unit != 0 || op.Used > 0 || op.Aux > op.Now+1 {
		return
	}
	op.Aux = charge.Aux
	if charge.Aux <= op.Now {
		op.Aux += op.Period
	}
}

// IsLate reports whether a charge was made in a period before that of op's advanced state.
func (op *Op) IsLate(charge *State) bool { return op.Kind == Quota && op.precedes(charge, &op.State) }

// SettleLate applies op.Cost to record, which is the state of the latest period that has ended. If the charge
// is from a later period, that one replaces it. It reports whether record changed, and whether it was replaced.
func (op *Op) SettleLate(record, charge *State) (changed, replaced bool) {
	switch {
	case op.precedes(record, &State{Start: charge.At, Aux: charge.Aux}):
		if op.Cost < 0 {
			return false, false
		}
		*record = State{At: charge.At, Start: charge.At, Used: op.Cost, Aux: charge.Aux}
		return true, true
	case op.precedes(charge, record), op.Cost < 0 && charge.At < record.Start:
		return false, false
	}
	before := record.Used
	record.Used = min(max(before+op.Cost, 0), MaxUsed)
	return record.Used != before, false
}

// Periods returns the bounds of the present period and of the one before, after a Usage.
// It clears op.Previous if that is of an older period, since the caller was idle in the last one.
func (op *Op) Periods() (current, previous Bounds) {
	c := op.Calendar
	from, _ := c.Bounds(op.Now)
	current.Until = c.Nearest(op.Aux)
	current.From, _ = c.Bounds(current.Until - 1)
	current.From = min(current.From, from)

	if c.Nearest(op.Previous.End) < current.From {
		op.Previous = PeriodUse{End: current.From}
	}
	end := c.Nearest(op.Previous.End)
	previous.From, _ = c.Bounds(end - 1)
	previous.Until = min(end, op.Previous.End, op.Now)
	current.From = previous.Until
	return current, previous
}
