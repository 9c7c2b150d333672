package memstore

import "github.com/headgate/headgate/core/internal/algo"

// changeLocked applies a mode that needs no judging. It is the twin of the Redis store's lua/change.lua.
func (s *Store) changeLocked(mode algo.Mode, op *algo.Op, id ID, now int64, asShare bool) {
	charge := op.State
	isRefund := mode == algo.Settle && op.Cost < 0
	// A refund or a credit may turn out to change nothing, and must then store nothing, as in Redis.
	// A credit to a log is the exception, since it needs the hits on the present clock.
	mayWrite := mode != algo.Usage && (op.Cost >= 0 || (op.Kind == algo.Log && !isRefund))
	e := s.readLocked(op, id, now, mayWrite)
	if asShare && op.Kind != algo.InFlight {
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
		record, _ := s.endedPeriodLocked(op, id, e)
		op.Previous = algo.PeriodUse{Used: record.Used, End: record.Aux}
	case mode == algo.Reset:
		s.resetLocked(op, id, e)
	case mode == algo.Block:
		s.blockLocked(op, id, e)
	case mode == algo.Unblock:
		s.unblockLocked(op, id, e)
	case mode == algo.Settle && op.IsLate(&charge):
		s.settleLateLocked(op, id, e, &charge)
	case op.Cost > 0:
		before := op.Used
		op.Charge(op.Cost)
		op.Changed = op.Used - before
		s.writeLocked(op, id, e, op.Changed)
	case e == nil: // there is nothing to give back
	case isRefund:
		s.refundLocked(op, e, &charge)
	default:
		s.creditLocked(op, e)
	}
}

// blockEnd returns when id's block ends, or 0. The counter's own lock is the later of that and its lockout's end.
func (s *Store) blockEnd(id ID, now int64) int64 {
	if e := s.shardOf(id).find(id.block()); e != nil && e.state.Lock > now {
		return e.state.Lock
	}
	return 0
}

func (s *Store) blockLocked(op *algo.Op, id ID, e *entry) {
	end := max(op.Now+op.Cost, s.blockEnd(id, op.Now))
	op.Lock = max(op.Lock, op.Now+op.Cost)
	if op.Kind == algo.Log && e != nil && op.Used > 0 {
		e.state.Lock = op.Lock // only that, since a log's clock is its newest hit
		e.worth, e.expires = irreplaceable, max(e.expires, ticks(op.Lock))
	} else {
		s.writeLocked(op, id, e, 0)
	}
	mark := s.entryLocked(op, id.block(), nil)
	mark.state.Lock, mark.worth, mark.expires = end, irreplaceable, ticks(end)
}

func (s *Store) unblockLocked(op *algo.Op, id ID, e *entry) {
	if op.Lock != 0 {
		op.Lock = 0
		e.state.Lock, e.worth = 0, worthOf(op)
	}
	s.forgetLocked(id.block())
}

func (s *Store) resetLocked(op *algo.Op, id ID, e *entry) {
	if op.Kind == algo.Quota && holdsEndedPeriod(op, e) {
		s.keepPreviousLocked(op, id, e.state)
	}
	s.forgetLocked(id)
	s.forgetLocked(id.block())
}

func (s *Store) refundLocked(op *algo.Op, e *entry, charge *algo.State) {
	var lowered bool
	if op.Kind == algo.Log {
		op.State = e.state
		lowered = s.ownLog(e).refund(op, charge.At)
	} else {
		lowered = op.GiveBack(e.state, *charge)
	}
	if lowered {
		s.setLoweredLocked(op, e)
	}
}

func (s *Store) creditLocked(op *algo.Op, e *entry) {
	op.Changed = -op.Credit(-op.Cost)
	if op.Changed == 0 {
		return
	}
	if op.Kind == algo.Log {
		s.ownLog(e).credit(-op.Changed)
	}
	s.setLoweredLocked(op, e)
}

// setLoweredLocked stores op's state after a refund or a credit, which may end a lockout.
func (s *Store) setLoweredLocked(op *algo.Op, e *entry) {
	op.LiftLockout(s.blockEnd(e.id, op.Now))
	if op.Kind == algo.Log {
		op.At = s.ownLog(e).newest() // a log's clock is its newest hit
	}
	e.set(op)
}

// holdsEndedPeriod reports whether a quota's counter, which may be nil, has the usage of a period that is over.
func holdsEndedPeriod(op *algo.Op, e *entry) bool {
	return e != nil && e.state.Used > 0 && op.HasEnded(&e.state)
}

// endedPeriodLocked returns the state of the latest period that has ended. That is in the counter
// itself until the caller is charged again.
func (s *Store) endedPeriodLocked(op *algo.Op, id ID, e *entry) (record algo.State, inCounter bool) {
	if holdsEndedPeriod(op, e) {
		return e.state, true
	}
	if kept := s.shardOf(id).find(id.previous()); kept != nil {
		return kept.state, false
	}
	return record, false
}

func (s *Store) keepPreviousLocked(op *algo.Op, id ID, record algo.State) {
	kept := s.entryLocked(op, id.previous(), nil)
	record.Lock = 0
	kept.state, kept.worth, kept.expires = record, irreplaceable, ticks(record.Aux+op.KeepFor())
}

// settleLateLocked applies a Settle op to the period of its charge, which has ended.
func (s *Store) settleLateLocked(op *algo.Op, id ID, e *entry, charge *algo.State) {
	record, inCounter := s.endedPeriodLocked(op, id, e)
	changed, replaced := op.SettleLate(&record, charge)
	switch {
	case !changed:
	case inCounter && !replaced:
		op.State = record
		if op.Cost < 0 {
			op.LiftLockout(s.blockEnd(id, op.Now))
		}
		e.set(op)
	default:
		if inCounter {
			e.set(op) // the counter moves on now, or its older period would later be kept in place of this one
		}
		s.keepPreviousLocked(op, id, record)
	}
}
