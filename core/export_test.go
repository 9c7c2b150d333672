package core

// NewWithClock is New on a clock, in microseconds, that replaces both stores'.
var NewWithClock = newLimiter
