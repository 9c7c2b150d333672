package core

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

const (
	defaultMaxQueue = 100
	maxQueued       = 10_000 // under MaxWait, over all counters
)

// Wait blocks until the checks are admitted, and otherwise returns an error: at
// once if they can never fit, if ctx's deadline is too near, or if they fail closed.
//
// It does not poll. This process's waiters on one counter form a line, and only
// the first asks again, when its RetryAfter is over.
func (l *Limiter) Wait(ctx context.Context, checks ...Check) (d Decision, err error) {
	if err = l.call(ctx, verb{mode: algo.Take, wait: true}, checks, &d); err != nil {
		return d, err
	}
	switch d.Reason {
	case OverLimit:
		err = fmt.Errorf("headgate: check %q would wait at least %v: %w", d.Name, d.RetryAfter, context.DeadlineExceeded)
	case TooCostly:
		err = fmt.Errorf("headgate: check %q costs more than its limit ever allows", d.Name)
	case Unavailable:
		err = fmt.Errorf("headgate: check %q cannot be decided: %w", d.Name, d.StoreErr)
	}
	return d, err
}

// wait decides again and again, until the call is admitted or not worth waiting for.
func (l *Limiter) wait(ctx context.Context, v verb, checks []Check, room []algo.Op, d *Decision, results []Decision) error {
	start := time.Now()
	var mine *place
	defer func() { l.lines.leave(mine) }()
	for {
		if err := l.decide(ctx, v, checks, room, d, results); err != nil || d.Reason != OverLimit {
			return err
		}
		// The call waits no longer than its least patient refusing check allows.
		until, bounded := ctx.Deadline()
		var slowest *Check
		for i := range checks {
			if c := &checks[i]; !results[i].Allowed {
				if end := start.Add(c.MaxWait); !v.wait && (!bounded || end.Before(until)) {
					until, bounded = end, true
				}
				if results[i].RetryAfter == d.RetryAfter {
					slowest = c
				}
			}
		}
		left := duration(algo.Forever)
		if bounded {
			left = time.Until(until)
		}
		if d.RetryAfter > left {
			return nil
		}

		pause, turn := d.RetryAfter, (<-chan struct{})(nil)
		if id := lineOf(slowest); mine == nil || mine.line != id {
			l.lines.leave(mine)
			if mine = l.lines.join(id, slowest, !v.wait, left-d.RetryAfter); mine == nil {
				return nil
			}
			if mine.turn != nil {
				pause, turn = left, mine.turn
			}
		}
		if err := l.sleep(ctx, pause, turn); err != nil {
			return err
		}
	}
}

// sleep ends early if turn closes.
func (l *Limiter) sleep(ctx context.Context, d time.Duration, turn <-chan struct{}) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-turn:
	case <-ctx.Done():
		return ctx.Err()
	case <-l.done:
		return ErrClosed
	}
	return nil
}

// lines are the waiting calls, by the counter that they wait for.
type lines struct {
	mu      sync.Mutex
	waiting map[algo.CounterID]*line
	bounded int // places under MaxWait
}

type line struct {
	places []*place
	cost   float64
}

type place struct {
	line    algo.CounterID
	cost    float64
	bounded bool
	turn    chan struct{} // closes when it becomes first; nil if it always was
}

func lineOf(c *Check) algo.CounterID {
	return algo.CounterID{Name: c.Name, Key: c.Key, Kind: c.Limit.spec.Kind, Period: c.Limit.spec.Period}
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
	periods := ln.cost / float64(n)
	if id.Kind != algo.Bucket {
		periods = max(periods-1, 0) * 0.9 // and a quota's period can be shorter than per
	}
	if periods*float64(per) > float64(slack) {
		return nil
	}

	id.Name, id.Key = strings.Clone(id.Name), strings.Clone(id.Key)
	p := &place{line: id, cost: float64(max(c.Cost, 1)), bounded: bounded}
	if len(ln.places) > 0 {
		p.turn = make(chan struct{})
	}
	if bounded {
		ls.bounded++
	}
	ln.places, ln.cost = append(ln.places, p), ln.cost+p.cost
	ls.waiting[id] = ln
	return p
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
	case at == 0:
		ln.places = ln.places[1:]
		close(ln.places[0].turn)
	default:
		ln.places = slices.Delete(ln.places, at, at+1)
	}
}
