package gate

import (
	"context"
	"log/slog"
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

func (l *errorLog) report(ctx context.Context, logger *slog.Logger, err error) {
	if suppressed, ok := l.admit(time.Now()); ok {
		logger.ErrorContext(ctx, "headgate: a request was turned away because its limit could not be checked",
			"error", err, "suppressed", suppressed)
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
	suppressed, l.suppressed, l.quietUntil = l.suppressed, 0, now.Add(errorLogInterval)
	return suppressed, true
}
