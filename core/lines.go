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

// lines are the waiting calls, by the counter that they wait for.
type lines struct {
	count atomic.Int64 // of lines, so that other calls need no lock while there is none

	mu      sync.Mutex
	waiting map[algo.CounterID]*line
	bounded int // places under MaxWait
}

type line struct {
	places []*place
	backlog
}

// backlog is what a line is waiting for.
type backlog struct {
	cost float64
	due  time.Time // when its first call asks again
}

type place struct {
	line    algo.CounterID
	cost    float64
	bounded bool
	first   bool
	turn    chan struct{} // closes when it becomes first
}

func lineOf(c *Check) algo.CounterID {
	return algo.CounterID{Name: c.Name, Key: c.Key, Kind: c.Limit.spec.Kind, Period: c.Limit.spec.Period}
}

func (ls *lines) any() bool { return ls.count.Load() > 0 }

// ahead returns the backlog in front of each check, or nil if there is none or it is mine's turn.
func (ls *lines) ahead(checks []Check, mine *place) (backlogs []backlog) {
	if !ls.any() {
		return nil
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	// A call whose turn has come minds no other line, or two could wait for each other.
	if mine != nil && mine.first {
		return nil
	}
	for i := range checks {
		if ln := ls.waiting[lineOf(&checks[i])]; ln != nil {
			if backlogs == nil {
				backlogs = make([]backlog, len(checks))
			}
			backlogs[i] = ln.backlog
		}
	}
	return backlogs
}

// timeFor estimates when a call behind b can pass, if the counter lacks missing units for all of them.
func (b *backlog) timeFor(missing float64, limit Limit) time.Duration {
	wait := max(time.Until(b.due), time.Millisecond)
	if n, per := limit.Rate(); limit.spec.Kind == algo.Bucket {
		wait = max(wait, time.Duration(min(missing*float64(per)/float64(n), float64(duration(algo.Forever)))))
	}
	return wait
}

// join returns a place at the end of a line. It returns nil if the line is
// full, or if those in it will use up more than slack.
func (ls *lines) join(id algo.CounterID, c *Check, bounded bool, slack time.Duration) *place {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ln := cmp.Or(ls.waiting[id], &line{})
	if bounded && (len(ln.places) >= cmp.Or(c.MaxQueue, defaultMaxQueue) || ls.bounded >= maxQueued) {
		return nil
	}
	// A bucket serves at its rate. A window may serve a whole allowance the moment it turns.
	n, per := c.Limit.Rate()
	periods := ln.cost / float64(max(n+c.Limit.spec.Overage(), 1))
	if id.Kind != algo.Bucket {
		periods = max(periods-1, 0) * 0.9 // and a quota's period can be shorter than per
	}
	if periods*float64(per) > float64(slack) {
		return nil
	}

	id.Name, id.Key = strings.Clone(id.Name), strings.Clone(id.Key)
	p := &place{line: id, cost: float64(max(c.Cost, 1)), bounded: bounded, first: len(ln.places) == 0, turn: make(chan struct{})}
	if bounded {
		ls.bounded++
	}
	ln.places = append(ln.places, p)
	ln.cost += p.cost
	ls.waiting[id] = ln
	ls.count.Store(int64(len(ls.waiting)))
	return p
}

// rest returns the channel that closes at p's turn. If that has come, it notes that p asks again after pause, and returns nil.
func (ls *lines) rest(p *place, pause time.Duration) <-chan struct{} {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if !p.first {
		return p.turn
	}
	ls.waiting[p.line].due = time.Now().Add(pause)
	return nil
}

func (ls *lines) leave(p *place) {
	if p == nil {
		return
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if p.bounded {
		ls.bounded--
	}
	ln := ls.waiting[p.line]
	ln.cost -= p.cost
	switch at := slices.Index(ln.places, p); {
	case len(ln.places) == 1:
		delete(ls.waiting, p.line)
		ls.count.Store(int64(len(ls.waiting)))
	case at == 0:
		ln.places = ln.places[1:]
		ln.places[0].first = true
		close(ln.places[0].turn)
	default:
		ln.places = slices.Delete(ln.places, at, at+1)
	}
}
