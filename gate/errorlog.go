package gate

import (
	"context"
	"sync"
	"time"
)

const errorLogInterval = 10 * time.Second

// An errorLog writes at most one line per interval, because callers can often provoke an error at will.
type errorLog struct {
	mu         sync.Mutex
	quietUntil time.Time
	suppressed int
}

func (g *Guard) report(ctx context.Context, what string, err error) {
	if suppressed, ok := g.errors.admit(time.Now()); ok {
		g.config.Logger.ErrorContext(ctx, "headgate: "+what, "error", err, "suppressed", suppressed)
	}
}

// admit reports whether a line may be written now, and how many were left out since the last.
func (l *errorLog) admit(now time.Time) (suppressed int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Before(l.quietUntil) {
		l.suppressed++
		return 0, false
	}
	suppressed = l.suppressed
	l.suppressed, l.quietUntil = 0, now.Add(errorLogInterval)
	return suppressed, true
}
