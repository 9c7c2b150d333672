// Package refused keeps a process's record of the callers that it has refused lately, and leaves it in Redis for the
// operator's tools. A request only counts in memory; a timer does the writing. docs/format.md describes the value.
package refused

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/background"
	"github.com/headgate/headgate/core/internal/memstore"
	"github.com/headgate/headgate/core/internal/redisstore"
)

const (
	// KeyStart follows the prefix in the key of each process's report.
	KeyStart = redisstore.NoCallerTag + "refused:"
	// Memory is how long a caller stays in the record after its last refusal.
	Memory = 5 * time.Minute

	// writeEvery bounds how late a refusal shows, and what a flood adds to Redis's writes.
	writeEvery = time.Second
	// maxListed is how many callers a report has, and maxCounted how many are counted to choose them from.
	maxListed  = 200
	maxCounted = 1024
	// samples is how many callers are looked at to find one that can make way.
	samples = 4
)

// Report is what a process stores. Times are on Redis's clock.
type Report struct {
	Callers []Caller `json:"callers"`
	// Partial is set if some who were refused are not listed.
	Partial bool `json:"partial,omitempty"`
}

// Caller is one counter's refusals in one process. Limit and Used are as of the last.
type Caller struct {
	Key   string `json:"key"`
	Limit string `json:"limit"`
	Used  int64  `json:"used"`
	Count int64  `json:"count"`
	First int64  `json:"first"`
	Last  int64  `json:"last"`
}

// Record is safe for concurrent use.
type Record struct {
	client   redis.UniversalClient
	store    *redisstore.Store
	key      string
	describe func(algo.Spec) string

	writing sync.Mutex // is held for a write, so that an older report cannot land last; it is taken before mu

	mu        sync.Mutex
	callers   map[memstore.ID]*entry
	droppedAt int64       // when a caller last had to make way
	timer     *time.Timer // set while a write is due or under way
	changed   bool
	closed    bool
}

type entry struct {
	Caller
	rule string // the key without its caller
	spec algo.Spec
}

// New returns an empty record. describe returns a limit's text.
func New(client redis.UniversalClient, store *redisstore.Store, prefix string, describe func(algo.Spec) string) *Record {
	key := prefix + KeyStart + rand.Text()
	return &Record{client: client, store: store, key: key, describe: describe, callers: map[memstore.ID]*entry{}}
}

// Add counts a refusal of op, at op.Now.
func (r *Record) Add(id memstore.ID, op *algo.Op) {
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.callers[id]
	if e == nil || op.Now-e.Last > Memory.Microseconds() {
		r.makeRoomLocked(op.Now)
		key := r.store.Key(op)
		e = &entry{Caller: Caller{Key: key.Text, First: op.Now}, rule: key.Text[strings.IndexByte(key.Text, '}'):]}
		r.callers[id] = e
	}
	e.Count++
	e.Last = op.Now
	e.Used = op.Load()
	e.spec = op.Spec
	r.changed = true
	if r.timer == nil && !r.closed {
		r.timer = time.AfterFunc(writeEvery/4, r.writeAndRepeat)
	}
}

// makeRoomLocked drops the least refused of a few callers, if the record is full.
func (r *Record) makeRoomLocked(now int64) {
	if len(r.callers) < maxCounted {
		return
	}
	var least memstore.ID
	seen := 0
	for id, e := range r.callers {
		if seen == 0 || e.Count < r.callers[least].Count {
			least = id
		}
		seen++
		if seen == samples {
			break
		}
	}
	delete(r.callers, least)
	r.droppedAt = now
}

func (r *Record) writeAndRepeat() {
	r.write()
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.callers) == 0 || r.closed {
		r.timer = nil
		return
	}
	r.timer.Reset(writeEvery)
}

// write stores the report if it has changed. After a failure it is written next time.
func (r *Record) write() {
	r.writing.Lock()
	defer r.writing.Unlock()
	entries, partial := r.takeChanges()
	if len(entries) == 0 {
		return
	}
	report := Report{Partial: partial || len(entries) > maxListed}
	for _, e := range mostRefused(entries) {
		e.Limit = r.describe(e.spec)
		report.Callers = append(report.Callers, e.Caller)
	}
	value, _ := json.Marshal(report) // strings and numbers always encode
	ctx, cancel := context.WithTimeout(context.Background(), 5*writeEvery)
	defer cancel()
	if r.client.Set(ctx, r.key, value, Memory).Err() != nil {
		r.mu.Lock()
		r.changed = true
		r.mu.Unlock()
	}
}

// takeChanges forgets old refusals, and returns a copy of the record if there are new ones.
func (r *Record) takeChanges() (entries []entry, partial bool) {
	oldest := r.store.Now() - Memory.Microseconds()
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.callers, func(_ memstore.ID, e *entry) bool { return e.Last < oldest })
	if !r.changed {
		return nil, false
	}
	r.changed = false
	for _, e := range r.callers {
		entries = append(entries, *e)
	}
	return entries, r.droppedAt >= oldest
}

// mostRefused returns up to maxListed entries. The rules take turns, so that a flood under one does not hide the others.
func mostRefused(entries []entry) []entry {
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(b.Last, a.Last)) })
	rank, listed := map[string]int{}, map[string]int{}
	for _, e := range entries {
		rank[e.Key] = listed[e.rule]
		listed[e.rule]++
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(rank[a.Key], rank[b.Key]) })
	return entries[:min(len(entries), maxListed)]
}

// Close writes what is new, and waits up to patience for that.
func (r *Record) Close(patience time.Duration) {
	r.mu.Lock()
	r.closed = true
	used := r.timer != nil
	if used {
		r.timer.Stop()
	}
	r.mu.Unlock()
	if used {
		background.Await(new(background.Group).Go(r.write), patience)
	}
}
