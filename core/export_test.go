package core

// NewWithClock is New on a clock, in microseconds, that replaces both stores'.
var NewWithClock = newLimiter

// StopShortcutClock makes every call go to Redis, since no answer is ever newer than a flood.
func (l *Limiter) StopShortcutClock() { l.clock = func() int64 { return 0 } }

// AwaitBackground returns once no fetch or refund is on its way.
func (l *Limiter) AwaitBackground() { l.background.Wait(l.timeout) }
