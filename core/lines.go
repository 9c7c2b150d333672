package core

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

const (
	defaultMaxQueue = 100
	maxQueued       = 10_000 // under MaxWait, over all counters
)

// lines are the waiting calls, by the counter that they wait for. A call can stand in several. All are
// in the order in which the calls began to wait, so the earliest is held up by nobody, and none can deadlock.
type lines struct {
	count atomic.Int64 // of lines, so that other calls need no lock while there is none

	mu         sync.Mutex // guards the waiters' fields too
	waiting    map[algo.CounterID]*line
	lastTicket uint64
	bounded    int // waiters under MaxWait
}

type line struct {
	places []place
	cost   float64 // of all of them
}

type place struct {
	waiter *waiter
	cost   float64
}

// waiter is a call that stands in line.
type waiter struct {
	ticket  uint64
	bounded bool
	lines   []algo.CounterID
	due     time.Time     // when it asks again, if it is first
	wake    chan struct{} // has it ask sooner
}

func (w *waiter) poke() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// backlog is what earlier calls are waiting for on one counter.
type backlog struct {
	cost  float64
	first place
	due   time.Time
}

func lineOf(c *Check) algo.CounterID {
	return algo.CounterID{Name: c.Name, Key: c.Key, Kind: c.Limit.spec.Kind, Period: c.Limit.spec.Period}
}

func (ls *lines) anyWaiting() bool { return ls.count.Load() > 0 }

// ahead returns the backlog in front of each op, or nil if there is none. mine is nil for a call that has just come.
func (ls *lines) ahead(ops []algo.Op, mine *waiter, margin time.Duration) (backlogs []backlog) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for i := range ops {
		op := &ops[i]
		ln := ls.waiting[op.Counter()]
		if ln == nil || op.Shadow {
			continue
		}
		b := backlog{cost: ln.costBefore(mine), first: ln.places[0], due: ln.places[0].waiter.due}
		// What is left of a window is lost when it turns, so until then it is of no use to those who wait for that.
		turnsLater := (op.Kind == algo.Fixed || op.Kind == algo.Quota) && time.Until(b.due) > margin
		if b.cost == 0 || turnsLater {
			continue
		}
		if backlogs == nil {
			backlogs = make([]backlog, len(ops))
		}
		backlogs[i] = b
	}
	return backlogs
}

func (ln *line) costBefore(mine *waiter) (cost float64) {
	if mine == nil {
		return ln.cost
	}
	for _, p := range ln.places {
		if p.waiter.ticket >= mine.ticket {
			break
		}
		cost += p.cost
	}
	return cost
}

// holdBack lowers op's capacity by the backlog, so that it fits only if there is room for both.
// Such an op cannot use up the allowance, and so starts no lockout. Nor may it pass the line by way of a slice.
func (b *backlog) holdBack(op *algo.Op) {
	if b.cost > 0 {
		op.Cap -= int64(min(b.cost, float64(op.Cap)))
		op.Lockout = 0
		op.Prefetch = false
	}
}

// explain corrects the decision of an op behind b, once that has its own limit again.
func (b *backlog) explain(op *algo.Op, d *Decision) {
	if b.cost == 0 || op.Err != nil {
		return
	}
	room := float64(op.Remaining())
	d.Remaining = max(d.Remaining-int64(min(b.cost, MaxCount)), 0)
	if d.Reason != OverLimit {
		return
	}
	if room >= b.first.cost {
		b.first.waiter.poke() // room has come early, by a refund or a reset
	}
	d.RetryAfter = max(d.RetryAfter, time.Until(b.due), time.Millisecond)
	if op.Kind == algo.Bucket {
		refill := (b.cost + float64(op.Cost) - room) * float64(op.Period) / float64(op.N)
		d.RetryAfter = max(d.RetryAfter, duration(int64(min(refill, algo.Forever))))
	}
}

// newWaiter returns nil if too many wait already.
func (ls *lines) newWaiter(bounded bool) *waiter {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if bounded && ls.bounded >= maxQueued {
		return nil
	}
	if bounded {
		ls.bounded++
	}
	ls.lastTicket++
	return &waiter{ticket: ls.lastTicket, bounded: bounded, wake: make(chan struct{}, 1)}
}

// stand puts w in the line of each check that has refused it, for a pause. It reports whether w is first in
// all of its lines. ok is false if a line is full, or if those in it will use up more than slack.
func (ls *lines) stand(w *waiter, checks []Check, results []Decision, pause, slack time.Duration) (first, ok bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	w.due = time.Now().Add(pause)
	for i := range checks {
		c, id := &checks[i], lineOf(&checks[i])
		standing := slices.Contains(w.lines, id)
		if !results[i].Allowed && !standing && !ls.joinLocked(w, c, slack) {
			return false, false
		}
		// It keeps its place at a counter that has room now, unless that could refill before the pause is over.
		if results[i].Allowed && standing && pause > duration(id.Period) {
			ls.leaveLocked(w, id)
		}
	}
	behind := slices.ContainsFunc(w.lines, func(id algo.CounterID) bool { return ls.waiting[id].places[0].waiter != w })
	return !behind, true
}

func (ls *lines) joinLocked(w *waiter, c *Check, slack time.Duration) bool {
	id := lineOf(c)
	ln := cmp.Or(ls.waiting[id], &line{})
	if w.bounded && len(ln.places) >= cmp.Or(c.MaxQueue, defaultMaxQueue) {
		return false
	}
	// A window may serve a whole allowance the moment it turns, and a quota's period can be shorter than
	// its longest. A bucket serves at its rate, which its RetryAfter has allowed for.
	periods := max(ln.cost/float64(c.Limit.spec.Cap)-1, 0) * 0.9
	if id.Kind != algo.Bucket && periods*float64(duration(id.Period)) > float64(slack) {
		return false
	}

	id.Name, id.Key = strings.Clone(id.Name), strings.Clone(id.Key)
	p := place{waiter: w, cost: float64(max(c.Cost, 1))}
	at, _ := slices.BinarySearchFunc(ln.places, w.ticket, func(p place, ticket uint64) int { return cmp.Compare(p.waiter.ticket, ticket) })
	ln.places = slices.Insert(ln.places, at, p)
	ln.cost += p.cost
	w.lines = append(w.lines, id)
	ls.waiting[id] = ln
	ls.count.Store(int64(len(ls.waiting)))
	return true
}

// leave takes w, which may be nil, out of all lines.
func (ls *lines) leave(w *waiter) {
	if w == nil {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if w.bounded {
		ls.bounded--
	}
	for len(w.lines) > 0 {
		ls.leaveLocked(w, w.lines[0])
	}
}

func (ls *lines) leaveLocked(w *waiter, id algo.CounterID) {
	w.lines = slices.DeleteFunc(w.lines, func(other algo.CounterID) bool { return other == id })
	ln := ls.waiting[id]
	at := slices.IndexFunc(ln.places, func(p place) bool { return p.waiter == w })
	ln.cost -= ln.places[at].cost
	switch {
	case len(ln.places) == 1:
		delete(ls.waiting, id)
		ls.count.Store(int64(len(ls.waiting)))
	case at == 0:
		ln.places = ln.places[1:]
		ln.places[0].waiter.due = time.Now()
		ln.places[0].waiter.poke()
	default:
		ln.places = slices.Delete(ln.places, at, at+1)
	}
}

// wakeFirst has the first waiter for each op's counter ask again, since it may have room now.
func (ls *lines) wakeFirst(ops []algo.Op) {
	if !ls.anyWaiting() {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for i := range ops {
		if ln := ls.waiting[ops[i].Counter()]; ln != nil {
			ln.places[0].waiter.poke()
		}
	}
}
