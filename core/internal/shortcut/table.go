// Package shortcut answers for busy counters with no round trip to Redis. [Floods] repeats a refusal to a
// caller that keeps hammering, and [Prefetcher] hands out units that were charged ahead.
//
// Both learn from Redis's answers which counters are busy, keep a capped table of those, and forget one soon after
// it goes quiet. A counter that is not in the table goes to Redis. Times are readings of a monotonic clock.
package shortcut

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/headgate/headgate/core/internal/memstore"
)

const (
	shardCount = 64
	// shardRoom caps each map of a shard, so a table holds about 16,000 busy counters.
	shardRoom = 256
)

// Trip is when a call was sent to Redis, and when its answer came. Redis decided it somewhere in between.
type Trip struct{ Asked, Answered time.Duration }

// table holds a T for each busy counter. Its zero value is ready for use.
type table[T any] struct {
	count  atomic.Int64 // of busy counters, so that calls need no lock while there is none
	shards [shardCount]shard[T]
}

// A shard's lock guards its Ts too. Nothing is sent or waited for under it.
type shard[T any] struct {
	mu   sync.Mutex
	busy map[memstore.ID]*T
	// paces has, for a counter that is not busy yet, when its recent events would be over at an even pace.
	paces map[memstore.ID]time.Duration
	_     [40]byte // to fill a cache line
}

// A pace is what makes a counter busy: events that come less than interval apart, until they are ahead by lead intervals.
type pace struct {
	interval time.Duration
	lead     int
}

func (t *table[T]) isEmpty() bool { return t.count.Load() == 0 }

func (t *table[T]) shardOf(id memstore.ID) *shard[T] { return &t.shards[id.Hash()%shardCount] }

// turnsBusyLocked counts an event of a counter, and reports whether that is busy now and there is room for it.
func (sh *shard[T]) turnsBusyLocked(id memstore.ID, now time.Duration, p pace) bool {
	if sh.paces == nil {
		sh.paces = map[memstore.ID]time.Duration{}
		sh.busy = map[memstore.ID]*T{}
	}
	if len(sh.paces) >= shardRoom {
		clear(sh.paces) // a busy counter soon shows itself again
	}
	due := max(sh.paces[id], now)
	if due-now <= time.Duration(p.lead)*p.interval {
		sh.paces[id] = due + p.interval
		return false
	}
	return len(sh.busy) < shardRoom
}

// putLocked adds or replaces a counter's entry.
func (t *table[T]) putLocked(id memstore.ID, entry *T) {
	sh := t.shardOf(id)
	if sh.busy[id] == nil {
		t.count.Add(1)
	}
	sh.busy[id] = entry
}

// removeLocked removes entry, unless another has taken its place.
func (t *table[T]) removeLocked(id memstore.ID, entry *T) {
	sh := t.shardOf(id)
	if sh.busy[id] == entry {
		delete(sh.busy, id)
		t.count.Add(-1)
	}
}
