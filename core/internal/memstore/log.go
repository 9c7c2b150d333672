package memstore

import (
	"sort"

	"github.com/headgate/headgate/core/internal/algo"
)

// log is the entries of a sliding log, oldest first. Each holds the running
// total before it, so that any span's sum is one subtraction, wrap-around included.
type log struct {
	hits  []hit
	total uint64
}

type hit struct {
	at     int64
	before uint64
}

// logOf returns e's entries. Most keys are seen once, so a log of one instant is
// kept in e's state alone; then the result is built in scratch.
func (sh *shard) logOf(e *entry, scratch *[1]hit) log {
	if l := sh.logs[e.id]; l != nil {
		return *l
	}
	if e.state.Used == 0 {
		return log{}
	}
	scratch[0].at = e.state.At
	return log{scratch[:], uint64(e.state.Used)}
}

// ownLog is logOf for changing the entries.
func (sh *shard) ownLog(e *entry) *log {
	l := sh.logs[e.id]
	if l == nil {
		if sh.logs == nil {
			sh.logs = map[id]*log{}
		}
		l = new(sh.logOf(e, new([1]hit)))
		sh.logs[e.id] = l
	}
	return l
}

// from is the index of the first entry at t or later.
func (l *log) from(t int64) int {
	if len(l.hits) == 0 || l.hits[0].at >= t {
		return 0
	}
	return sort.Search(len(l.hits), func(i int) bool { return l.hits[i].at >= t })
}

// sum adds up the entries from index i on.
func (l *log) sum(i int) int64 {
	if i == len(l.hits) {
		return 0
	}
	return int64(l.total - l.hits[i].before)
}

// measure completes an advanced op's state. step is how far that was moved back, while the entries were not.
func (l *log) measure(op *algo.Op, step int64) {
	op.Start, op.Used, op.Aux = op.At, 0, 0
	first := l.from(op.At + step - op.Period + 1)
	if op.Used = l.sum(first); op.Used == 0 {
		return
	}
	op.Start = l.hits[len(l.hits)-1].at - step
	if room := op.Cap - op.Cost; room >= 0 && op.Used > room {
		last := sort.Search(len(l.hits)-first, func(i int) bool { return l.sum(first+i+1) <= room })
		op.Aux = l.hits[first+last].at - step
	}
}

func (l *log) rewind(step int64) {
	for i := range l.hits {
		l.hits[i].at -= step
	}
}

func (l *log) add(at, cost, period int64) {
	stale := l.from(at - period + 1)
	if stale == len(l.hits) {
		l.hits = l.hits[:0]
	} else {
		l.hits = l.hits[stale:]
	}
	if n := len(l.hits); n == 0 || l.hits[n-1].at < at {
		l.hits = append(l.hits, hit{at, l.total})
	}
	l.total += uint64(cost)
}

// refund takes -op.Cost off the entry made at t, if that still counts. op holds the stored state.
func (l *log) refund(op *algo.Op, t int64) bool {
	at := op.At
	if op.Rewind() > 0 {
		return false
	}
	if op.Advance(); op.Lock != 0 {
		op.At = at // as in algo.Op.Settle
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
	if l.measure(op, 0); op.Used < op.Cap {
		op.Lock = 0
	}
	// A log's clock is its newest entry.
	op.At = 0
	if n := len(l.hits); n > 0 {
		op.At = l.hits[n-1].at
	}
	return true
}
