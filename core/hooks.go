package core

import (
	"context"
	"sync"
	"time"
)

// Hooks observe a limiter. Any may be nil. Decision and Batch run on the path of
// requests, many at a time, so they must be quick and safe for concurrent use.
type Hooks struct {
	// Decision sees the answer to every call that may charge; Peek is left out.
	Decision func(context.Context, Event)
	// Health hears of a Redis node's breaker opening, with the cause, and
	// closing again, with nil. It runs on a goroutine of its own for each node.
	Health func(node string, err error)
	// Batch sees how many calls went to Redis together.
	Batch func(calls int)
}

// Event is a decided call. Its slices are valid only until the hook returns.
type Event struct {
	Decision Decision
	Checks   []Check
	Results  []Decision    // one for each check
	Took     time.Duration // any waiting included
}

// events hold copies, so that a caller's checks can stay on its stack.
var events = sync.Pool{New: func() any { return new(Event) }}

func (l *Limiter) publish(ctx context.Context, e *Event) {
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
