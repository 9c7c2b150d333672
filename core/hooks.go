package core

import (
	"context"
	"sync"
	"time"
)

// Hooks observe a limiter. Any may be nil. Decision and Batch run on the path of
// requests, many at a time, so they must be quick and safe for concurrent use.
type Hooks struct {
	// Decision sees the answer to every call that may charge, and every denial; Peek is left out.
	Decision func(context.Context, Event)
	// Health hears of a Redis node's breaker opening, with the cause. It gets nil once that
	// closes, or the limiter does. It runs on a goroutine of its own for each node.
	Health func(node string, err error)
	// Batch sees how many calls went to Redis together.
	Batch func(calls int)
}

// Event is a decided call. Its slices are valid only until the hook returns.
type Event struct {
	Decision Decision
	Checks   []Check
	Results  []Decision // one for each check
	// Took is how long the answer took to get. Of a call that waited for room, it is only the last try.
	// It is zero for a denial, on which no store is asked.
	Took time.Duration
	// Waited is how long the call waited for room before that try, under Wait, Acquire or MaxWait.
	Waited time.Duration
}

// ReportDenial tells the Decision hooks that the named rule refused a caller on its deny list.
// It changes no counter. Package gate calls it for its own rules.
func (l *Limiter) ReportDenial(ctx context.Context, name string) {
	if !l.observed {
		return
	}
	denial := Decision{Name: name, Reason: Denied}
	l.publish(ctx, &denial, []Check{{Name: name}}, []Decision{denial}, 0, 0)
}

// events hold copies, so that a call's checks and results can stay on its stack.
var events = sync.Pool{New: func() any { return new(Event) }}

func (l *Limiter) publish(ctx context.Context, d *Decision, checks []Check, results []Decision, took, waited time.Duration) {
	e := events.Get().(*Event)
	defer events.Put(e)
	e.Decision = *d
	e.Checks = append(e.Checks[:0], checks...)
	e.Results = append(e.Results[:0], results...)
	e.Took, e.Waited = took, waited
	for i := range l.hooks {
		if hook := l.hooks[i].Decision; hook != nil {
			hook(ctx, *e)
		}
	}
	clear(e.Checks)
}

func (l *Limiter) onHealth(node string, err error) {
	for _, h := range l.hooks {
		if h.Health != nil {
			h.Health(node, err)
		}
	}
}

func (l *Limiter) onBatch(calls int) {
	for _, h := range l.hooks {
		if h.Batch != nil {
			h.Batch(calls)
		}
	}
}
