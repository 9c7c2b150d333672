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
	// shortestPeriod is the least part of its longest that a quota's period can be: 28 days of 31.
	shortestPeriod = 0.9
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
	cost   float64 // of all of them; a float, since the sum may not fit in an int64
}

type place struct {
	waiter *waiter
	cost   float64
}

// waiter is a call that stands in line.
type waiter struct {
	ticket  uint64 // a lower one began to wait earlier
	bounded bool   // it waits under MaxWait, so the caps on queues apply
	checks  []Check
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

func (w *waiter) forget(id algo.CounterID) {
	w.lines = slices.DeleteFunc(w.lines, func(other algo.CounterID) bool { return other == id })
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

// holdBack lowers each op's capacity by the backlog in front of it, so that it fits only if there is room for both.
// mine is nil for a call that has just come.
func (ls *lines) holdBack(c *call, mine *waiter, margin time.Duration) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for i := range c.ops {
		op := &c.ops[i]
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
		c.parts[i].backlog = b
		op.Cap -= int64(min(b.cost, float64(op.Cap)))
		op.Lockout = 0      // it cannot use up the true allowance
		op.Prefetch = false // a slice would let it pass the line
	}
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
func (ls *lines) newWaiter(checks []Check, bounded bool) *waiter {
	// A line can outlive the call that began it, and a framework may reuse the memory of a name or key.
	own := slices.Clone(checks)
	for i := range own {
		own[i].Name, own[i].Key = strings.Clone(own[i].Name), strings.Clone(own[i].Key)
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if bounded && ls.bounded >= maxQueued {
		return nil
	}
	if bounded {
		ls.bounded++
	}
	ls.lastTicket++
	return &waiter{ticket: ls.lastTicket, bounded: bounded, checks: own, wake: make(chan struct{}, 1)}
}

// stand puts w in the line of each check that it must wait for. pause is zero if nobody knows how long that will be. It reports
// whether w is first in all of its lines. ok is false if a line is full, or if those in it will use up more than slack.
//
// A call waits either for slots or for its other limits, and has no place in the lines of the rest. A wait
// for a slot has no known end, so with a place in both it could hold up calls that need only one of them.
func (ls *lines) stand(w *waiter, results []Decision, pause, slack time.Duration) (first, ok bool) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	w.due = time.Now().Add(pause)
	forSlots := pause == 0 && !slices.ContainsFunc(results, func(d Decision) bool { return d.awaitsSettle })
	isAwaited := func(id algo.CounterID) bool { return (id.Kind == algo.InFlight) == forSlots }
	var awaited algo.CounterID
	for i := range w.checks {
		c, id := &w.checks[i], lineOf(&w.checks[i])
		if results[i].Allowed || !isAwaited(id) {
			continue
		}
		if !slices.Contains(w.lines, id) {
			if ls.isFullLocked(w, c) || (!results[i].awaitsSettle && ls.outlastsLocked(c, slack)) {
				return false, false
			}
			ls.joinLocked(w, c)
		}
		awaited = id
	}
	for i := range w.checks {
		switch id := lineOf(&w.checks[i]); {
		case !slices.Contains(w.lines, id):
		case !isAwaited(id):
			ls.moveFollowersLocked(w, id, awaited)
			ls.leaveLocked(w, id)
		// It keeps its place at a counter that has room now, unless that could refill before the pause is over.
		case results[i].Allowed && (forSlots || pause > duration(id.Period)):
			ls.leaveLocked(w, id)
		}
	}
	behind := slices.ContainsFunc(w.lines, func(id algo.CounterID) bool { return ls.waiting[id].places[0].waiter != w })
	return !behind, true
}

// moveFollowersLocked moves the calls behind w from one line to another that w has joined, if they need that
// counter too. Otherwise each would ask the store in turn, only to learn that it must follow w.
func (ls *lines) moveFollowersLocked(w *waiter, from, to algo.CounterID) {
	ln := ls.waiting[from]
	ln.places = slices.DeleteFunc(ln.places, func(p place) bool {
		follower := p.waiter
		at := slices.IndexFunc(follower.checks, func(c Check) bool { return lineOf(&c) == to && !c.Limit.IsShadow() })
		waitsElsewhere := slices.ContainsFunc(follower.lines, func(id algo.CounterID) bool { return !slices.Contains(w.lines, id) })
		if at < 0 || waitsElsewhere || follower.ticket <= w.ticket || follower.bounded {
			return false
		}
		if !slices.Contains(follower.lines, to) {
			ls.joinLocked(follower, &follower.checks[at])
		}
		follower.forget(from)
		ln.cost -= p.cost
		return true
	})
}

func (ls *lines) isFullLocked(w *waiter, c *Check) bool {
	ln := ls.waiting[lineOf(c)]
	return w.bounded && ln != nil && len(ln.places) >= cmp.Or(c.MaxQueue, defaultMaxQueue)
}

// outlastsLocked reports whether those in c's line will use up more than slack.
func (ls *lines) outlastsLocked(c *Check, slack time.Duration) bool {
	id := lineOf(c)
	ln := cmp.Or(ls.waiting[id], &line{})
	// A window may serve a whole allowance the moment it turns, and a quota's period can be shorter than
	// its longest. A bucket serves at its rate, which its RetryAfter has allowed for.
	periods := max(ln.cost/float64(c.Limit.spec.Cap)-1, 0) * shortestPeriod
	return id.Kind != algo.Bucket && periods*float64(duration(id.Period)) > float64(slack)
}

func (ls *lines) joinLocked(w *waiter, c *Check) {
	id := lineOf(c)
	ln := ls.waiting[id]
	if ln == nil {
		ln = &line{}
		ls.waiting[id] = ln
		ls.count.Store(int64(len(ls.waiting)))
	}
	p := place{waiter: w, cost: float64(max(c.Cost, 1))}
	at, _ := slices.BinarySearchFunc(ln.places, w.ticket, func(p place, ticket uint64) int { return cmp.Compare(p.waiter.ticket, ticket) })
	ln.places = slices.Insert(ln.places, at, p)
	ln.cost += p.cost
	w.lines = append(w.lines, id)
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
	w.forget(id)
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
