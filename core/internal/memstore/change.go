package memstore

import "github.com/headgate/headgate/core/internal/algo"

// changeLocked applies a mode that needs no judging. It is the twin of the Redis store's lua/settle.lua.
func (s *Store) changeLocked(mode algo.Mode, op *algo.Op, k ID, now int64, forFleet bool) {
	charge := op.State
	isRefund := mode == algo.Settle && op.Cost < 0
	// What may change nothing stores nothing early. A credit to a log needs its entries on the present clock.
	writes := mode != algo.Usage && (op.Cost >= 0 || (op.Kind == algo.Log && !isRefund))
	e := s.readLocked(op, k, now, writes)
	if forFleet && op.Kind != algo.InFlight {
		if e == nil || !e.countedHere {
			return // Redis has spoken since
		}
		op.Cost = s.weigh(e, op.Cost)
	}
	if mode == algo.Settle {
		op.FollowCharge(&charge)
	}
	switch {
	case mode == algo.Usage:
		record, _ := s.endedPeriodLocked(op, k, e)
		op.Previous = algo.PeriodUse{Used: record.Used, End: record.Aux}
	case mode == algo.Reset:
		s.resetLocked(op, k, e)
	case mode == algo.Block:
		s.blockLocked(op, k, e)
	case mode == algo.Unblock:
		s.unblockLocked(op, k, e)
	case mode == algo.Settle && op.IsLate(&charge):
		s.settleLateLocked(op, k, e, &charge)
	case op.Cost > 0:
		before := op.Used
		op.Charge(op.Cost)
		op.Changed = op.Used - before
		s.writeLocked(op, k, e, op.Changed)
	case e == nil:
	case isRefund:
		s.refundLocked(op, e, &charge)
	default:
		s.creditLocked(op, e)
	}
}

// blockEnd returns when k's block ends, or 0. The counter's own lock is the later of that and its lockout's end.
func (s *Store) blockEnd(k ID, now int64) int64 {
	if e := s.shardOf(k).find(k.block()); e != nil && e.state.Lock > now {
		return e.state.Lock
	}
	return 0
}

func (s *Store) blockLocked(op *algo.Op, k ID, e *entry) {
	end := max(op.Now+op.Cost, s.blockEnd(k, op.Now))
	op.Lock = max(op.Lock, op.Now+op.Cost)
	if op.Kind == algo.Log && e != nil && op.Used > 0 {
		e.state.Lock = op.Lock // a log's clock is its newest entry
		e.worth, e.expires = irreplaceable, max(e.expires, ticks(op.Lock))
	} else {
		s.writeLocked(op, k, e, 0)
	}
	mark := s.entryLocked(op, k.block(), nil)
	mark.state.Lock, mark.worth, mark.expires = end, irreplaceable, ticks(end)
}

func (s *Store) unblockLocked(op *algo.Op, k ID, e *entry) {
	if op.Lock != 0 {
		op.Lock = 0
		e.state.Lock, e.worth = 0, worthOf(op)
	}
	s.forgetLocked(k.block())
}

func (s *Store) resetLocked(op *algo.Op, k ID, e *entry) {
	if op.Kind == algo.Quota && e != nil && e.state.Used > 0 && op.HasEnded(&e.state) {
		s.keepPreviousLocked(op, k, e.state)
	}
	s.forgetLocked(k)
	s.forgetLocked(k.block())
}

func (s *Store) refundLocked(op *algo.Op, e *entry, charge *algo.State) {
	if op.Kind == algo.Log {
		op.State = e.state
		if s.ownLog(e).refund(op, charge.At) {
			s.setLog(op, e)
		}
	} else if op.GiveBack(e.state, *charge) {
		op.LiftLockout(s.blockEnd(e.id, op.Now))
		e.set(op)
	}
}

func (s *Store) creditLocked(op *algo.Op, e *entry) {
	op.Changed = -op.Credit(-op.Cost)
	switch {
	case op.Changed == 0:
	case op.Kind == algo.Log:
		s.ownLog(e).credit(-op.Changed)
		s.setLog(op, e)
	default:
		op.LiftLockout(s.blockEnd(e.id, op.Now))
		e.set(op)
	}
}

// setLog stores the state of a log that has lost some of its entries.
func (s *Store) setLog(op *algo.Op, e *entry) {
	op.LiftLockout(s.blockEnd(e.id, op.Now))
	op.At = s.ownLog(e).newest() // a log's clock is its newest entry
	e.set(op)
}

// endedPeriodLocked returns the state of the latest period that has ended. That is in the counter
// itself until the caller is charged again.
func (s *Store) endedPeriodLocked(op *algo.Op, k ID, e *entry) (record algo.State, inCounter bool) {
	if e != nil && op.HasEnded(&e.state) && e.state.Used > 0 {
		return e.state, true
	}
	if kept := s.shardOf(k).find(k.previous()); kept != nil {
		return kept.state, false
	}
	return record, false
}

func (s *Store) keepPreviousLocked(op *algo.Op, k ID, record algo.State) {
	kept := s.entryLocked(op, k.previous(), nil)
	record.Lock = 0
	kept.state, kept.worth, kept.expires = record, irreplaceable, ticks(record.Aux+op.KeepFor())
}

// settleLateLocked applies a Settle op to the period of its charge, which has ended.
func (s *Store) settleLateLocked(op *algo.Op, k ID, e *entry, charge *algo.State) {
	record, inCounter := s.endedPeriodLocked(op, k, e)
	changed, replaced := op.SettleLate(&record, charge)
	switch {
	case !changed:
	case inCounter && !replaced:
		op.State = record
		if op.Cost < 0 {
			op.LiftLockout(s.blockEnd(k, op.Now))
		}
		e.set(op)
	default:
		if inCounter {
			e.set(op) // or its older period would later be kept in place of this one
		}
		s.keepPreviousLocked(op, k, record)
	}
}
