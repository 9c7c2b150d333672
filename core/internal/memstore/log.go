package memstore

import (
	"sort"

	"github.com/headgate/headgate/core/internal/algo"
)

// log is a sliding log. Its entries are called hits here, since an entry is a counter in a shard.
// They are oldest first. Each holds the running total before it,
// so that any span's sum is one subtraction, wrap-around included.
type log struct {
	hits     []hit
	total    uint64
	arrayLen int   // how many hits its array has room for, those that were trimmed off its front included
	bytes    int64 // as last counted toward its rule
}

const (
	// logBytes and hitBytes are about what a log takes besides its counter.
	logBytes = 100
	hitBytes = 16
	// shortLog is the length at which a log is evicted rather than halved.
	shortLog = 16
	// spreadHits stand for the hits of a log in Redis, which does not tell their times.
	spreadHits = 8
)

type hit struct {
	at     int64
	before uint64
}

// logOf returns e's hits. If it has no log of its own, its usage is spread evenly from its state's
// Start to At, which are one instant unless it is Redis's. Then the result is built in scratch.
func (sh *shard) logOf(e *entry, scratch *[spreadHits]hit) log {
	if l := sh.logs[e.id]; l != nil {
		return *l
	}
	used, span := e.state.Used, e.state.At-e.state.Start
	n := min(used, span+1, spreadHits)
	for i := range n {
		scratch[i] = hit{at: e.state.At - span*(n-1-i)/n, before: uint64(used * i / n)}
	}
	return log{hits: scratch[:n], total: uint64(used)}
}

// ownLog is logOf for changing the hits.
func (s *Store) ownLog(e *entry) *log {
	sh := s.shardOf(e.id)
	if l := sh.logs[e.id]; l != nil {
		return l
	}
	var scratch [spreadHits]hit
	spread := sh.logOf(e, &scratch)
	l := &log{total: spread.total}
	l.move(spread.hits, 1)
	if sh.logs == nil {
		sh.logs = map[ID]*log{}
	}
	sh.logs[e.id] = l
	s.countLogBytes(e, l)
	return l
}

// addHit logs a charge of amount, which op's state includes already.
func (s *Store) addHit(op *algo.Op, e *entry, amount int64) {
	// Most keys are seen once, so a log of one instant is kept in its counter's state alone.
	if oneInstant := op.Used <= amount || op.At <= e.state.Start; oneInstant && s.shardOf(e.id).logs[e.id] == nil {
		op.Leaving = op.At
		return
	}
	l := s.ownLog(e)
	l.add(op.At, amount, op.Period)
	s.countLogBytes(e, l)
	l.findLeaving(op, 0)
}

func (s *Store) countLogBytes(e *entry, l *log) {
	if bytes := int64(logBytes + hitBytes*l.arrayLen); bytes != l.bytes {
		s.addBytes(e, bytes-l.bytes)
		l.bytes = bytes
	}
}

func (s *Store) dropLog(e *entry) {
	sh := s.shardOf(e.id)
	if l := sh.logs[e.id]; l != nil {
		s.addBytes(e, -l.bytes)
		delete(sh.logs, e.id)
	}
}

// move puts hits in a new array, with room for spare more.
func (l *log) move(hits []hit, spare int) {
	l.arrayLen = len(hits) + spare
	l.hits = append(make([]hit, 0, l.arrayLen), hits...)
}

// halve merges each two hits into the later one. The log then frees room a little late, but never early.
func (l *log) halve() {
	merged := l.hits[:0]
	for i := 0; i < len(l.hits); i += 2 {
		merged = append(merged, hit{at: l.hits[min(i+1, len(l.hits)-1)].at, before: l.hits[i].before})
	}
	l.move(merged, 1)
}

func (l *log) newest() int64 {
	if len(l.hits) == 0 {
		return 0
	}
	return l.hits[len(l.hits)-1].at
}

// from is the index of the first hit at t or later.
func (l *log) from(t int64) int {
	if len(l.hits) == 0 || l.hits[0].at >= t {
		return 0
	}
	return sort.Search(len(l.hits), func(i int) bool { return l.hits[i].at >= t })
}

// sum adds up the hits from index i on.
func (l *log) sum(i int) int64 {
	if i == len(l.hits) {
		return 0
	}
	return int64(l.total - l.hits[i].before)
}

// measure completes an advanced op's state. step is how far that was moved back, while the hits were not.
func (l *log) measure(op *algo.Op, step int64) {
	op.Start, op.Used, op.Aux = op.At, 0, 0
	first := l.from(op.At + step - op.Period + 1)
	if op.Used = l.sum(first); op.Used == 0 {
		return
	}
	op.Start = l.hits[len(l.hits)-1].at - step
	l.findLeaving(op, step)
}

// findLeaving sets op.Leaving if the log has no room for op's cost.
func (l *log) findLeaving(op *algo.Op, step int64) {
	if room := op.Cap - op.Cost; room >= 0 && op.Used > room {
		last := sort.Search(len(l.hits)-1, func(i int) bool { return l.sum(i+1) <= room })
		op.Leaving = l.hits[last].at - step
	}
}

func (l *log) rewind(step int64) {
	for i := range l.hits {
		l.hits[i].at -= step
	}
}

// add charges cost at the given time, and drops the hits that have left the window.
func (l *log) add(at, cost, period int64) {
	if stale := l.from(at - period + 1); stale == len(l.hits) {
		l.hits = l.hits[:0]
	} else {
		l.hits = l.hits[stale:]
	}
	if cost > 0 && l.newest() < at {
		if len(l.hits) == cap(l.hits) {
			l.move(l.hits, len(l.hits)/2+1)
		}
		l.hits = append(l.hits, hit{at, l.total})
	}
	l.total += uint64(cost)
}

// credit takes amount off the newest hits.
func (l *log) credit(amount int64) {
	kept := sort.Search(len(l.hits), func(i int) bool { return l.sum(i) <= amount })
	l.hits = l.hits[:kept]
	l.total -= uint64(amount)
}

// refund takes -op.Cost off the hit made at t, if that still counts. op holds the stored state.
func (l *log) refund(op *algo.Op, t int64) bool {
	at := op.At
	if op.Rewind() > 0 {
		return false
	}
	op.Advance()
	if op.Lock != 0 && op.Lockout > 0 {
		op.At = at // as in algo.Op.GiveBack
	}
	i := l.from(t)
	if t <= op.At-op.Period || i == len(l.hits) || l.hits[i].at != t {
		return false
	}
	cost := l.sum(i) - l.sum(i+1)
	back := min(-op.Cost, cost)
	for j := i + 1; j < len(l.hits); j++ {
		l.hits[j].before -= uint64(back)
	}
	l.total -= uint64(back)
	if back == cost {
		l.hits = append(l.hits[:i], l.hits[i+1:]...)
	}
	l.measure(op, 0)
	return true
}
