package memstore

import "github.com/headgate/headgate/core/internal/algo"

// mirrored is the fill of an entry that was copied and has not been charged since.
const mirrored = -1

// Mirror keeps a copy of another store's counter, for when this store has to
// take over. With keep unset, it drops the copy.
func (s *Store) Mirror(op algo.Op, keep bool) {
	k := s.identify(&op)
	sh := s.shardOf(k)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	e := sh.find(k)
	if !keep {
		if e != nil && e.fill == mirrored {
			s.forget(k)
		}
		return
	}
	now := s.now()
	if e == nil {
		if !s.insert(k, nil, now) {
			return
		}
		e = sh.find(k)
	}
	if op.Kind == algo.Log {
		delete(sh.logs, k)
		op.At = op.Start // all of it, at the time of the newest entry
	}
	// Move it to this clock. A Quota's end is a date, and stays.
	shift := now - op.Now
	op.Now, op.At, op.Start = now, op.At+shift, op.Start+shift
	if op.Lock != 0 {
		op.Lock += shift
	}
	e.set(&op)
	e.fill = mirrored
}
