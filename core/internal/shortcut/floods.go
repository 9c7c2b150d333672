package shortcut

import (
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/memstore"
)

const (
	// refusalLife is how long a refusal is repeated, from when Redis was asked. It bounds how late a reset
	// or a refund in another process is seen.
	refusalLife = 100 * time.Millisecond
	// askEvery is how often one call of a flood goes to Redis. The others are refused meanwhile, so they
	// do not all go at once when a refusal gets too old. The rest of its life is room for the round trip.
	askEvery = 60 * time.Millisecond
)

// flooding is refusals at over 100 a second, about ten in a row. No caller that waits between tries gets there.
var flooding = pace{interval: 10 * time.Millisecond, lead: 8}

// Floods remembers Redis's last refusal on each counter that is being flooded.
// It is safe for concurrent use, and its zero value is ready for use.
type Floods struct{ table table[flood] }

type flood struct {
	// began is when the entry was made. An answer that was asked for earlier may be from before a Forget.
	began    time.Duration
	refusals int // since the last review
	review   *time.Timer
	nextAsk  time.Duration

	// last is Redis's latest answer, without its name and key. Its Kind is zero until there is one.
	last algo.Op
	trip Trip
}

// A Verdict is what [Floods.Judge] knows of an op.
type Verdict uint8

// The verdicts.
const (
	Unknown Verdict = iota
	Refused
	AskRedis // it is this call's turn to fetch a new answer
)

// Any reports whether some counter is being flooded.
func (fs *Floods) Any() bool { return !fs.table.isEmpty() }

// Judge says whether Redis's last answer shows that op does not fit. If so, it fills in op's outcome.
func (fs *Floods) Judge(id memstore.ID, op *algo.Op, now time.Duration) Verdict {
	sh := fs.table.shardOf(id)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	f := sh.busy[id]
	if f == nil || !f.appliesTo(op, now) {
		return Unknown
	}
	if now >= f.nextAsk {
		f.nextAsk = now + askEvery
		return AskRedis
	}
	op.Outcome = f.last.Outcome
	if op.HasRoom() {
		return Unknown // a smaller cost
	}
	// Redis's clock has moved on by at most the time since it was asked, and by at least the time since it answered.
	// The first says when to stop refusing, and the second gives a wait that is never too short.
	if op.Cost <= op.Cap && op.ReadyAt()-op.Now <= (now-f.trip.Asked).Microseconds() {
		return Unknown
	}
	op.Now += max(now-f.trip.Answered, 0).Microseconds()
	if op.Kind != algo.Log {
		op.Advance()
	}
	f.refusals++
	return Refused
}

func (f *flood) appliesTo(op *algo.Op, now time.Duration) bool {
	// A log's answer names the one entry that must leave, which depends on the cost.
	sameQuestion := op.Spec == f.last.Spec && (op.Kind != algo.Log || op.Cost == f.last.Cost)
	return sameQuestion && !f.last.Fits && now-f.trip.Asked < refusalLife
}

// Learn takes note of Redis's answer to a Take.
func (fs *Floods) Learn(id memstore.ID, op *algo.Op, trip Trip) {
	sh := fs.table.shardOf(id)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	f := sh.busy[id]
	if f == nil {
		if !op.Fits && sh.turnsBusyLocked(id, trip.Answered, flooding) {
			f = &flood{began: trip.Answered}
			f.review = time.AfterFunc(refusalLife, func() { fs.review(id, f) })
			fs.table.putLocked(id, f)
		}
		return
	}
	if !op.Fits {
		f.refusals++
	}
	if trip.Asked > max(f.began, f.trip.Asked) {
		f.last = algo.Op{Spec: op.Spec, Cost: op.Cost, Outcome: op.Outcome}
		f.trip = trip
		f.nextAsk = max(f.nextAsk, trip.Asked+askEvery)
	}
}

// review forgets a flood that has slowed down.
func (fs *Floods) review(id memstore.ID, f *flood) {
	sh := fs.table.shardOf(id)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if f.refusals < flooding.lead {
		fs.table.removeLocked(id, f)
		return
	}
	f.refusals = 0
	f.review.Reset(refusalLife)
}

// Forget drops what is known of a counter. Call it after this process has changed that in Redis.
func (fs *Floods) Forget(id memstore.ID) {
	sh := fs.table.shardOf(id)
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if f := sh.busy[id]; f != nil {
		f.review.Stop()
		fs.table.removeLocked(id, f)
	}
}
