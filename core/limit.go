package core

import (
	"errors"
	"fmt"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

// The largest values that are accepted.
const (
	// MaxCount bounds a limit's count and burst.
	MaxCount = algo.MaxCount
	// MaxPeriod bounds a limit's period and lockout: five leap years.
	MaxPeriod = algo.MaxPeriod * time.Microsecond
	// MaxChecks bounds the checks of one call.
	MaxChecks = 64
)

// Limit is an allowance and the algorithm that enforces it. Limits are values:
// they can be compared and shared, and their methods return changed copies.
//
// The zero Limit is invalid. So is one made from bad arguments; Validate says
// why, as does any call that uses it.
type Limit struct {
	spec      algo.Spec
	unlimited bool
	problem   string
}

// Kind is a limit's algorithm. It is zero for an invalid limit and for [Unlimited].
type Kind uint8

// The kinds, each named for the function that makes it.
const (
	KindTokenBucket   = Kind(algo.Bucket)
	KindFixedWindow   = Kind(algo.Fixed)
	KindSlidingWindow = Kind(algo.Sliding)
	KindSlidingLog    = Kind(algo.Log)
	KindQuota         = Kind(algo.Quota)
	KindInFlight      = Kind(algo.InFlight)
)

// TokenBucket allows n per period, refilled smoothly, and up to n at once
// unless [Limit.WithBurst] says otherwise.
func TokenBucket(n int64, per time.Duration) Limit { return newLimit(algo.Bucket, n, per) }

// FixedWindow allows n in a window that opens at the key's first request.
// Around a window's end, up to 2n can pass in quick succession.
func FixedWindow(n int64, per time.Duration) Limit { return newLimit(algo.Fixed, n, per) }

// SlidingWindow allows about n in any period. It counts this window, plus the
// last one weighted by how much of it the period still covers.
func SlidingWindow(n int64, per time.Duration) Limit { return newLimit(algo.Sliding, n, per) }

// SlidingLog allows exactly n in any period. It stores the time of each
// request, so its memory grows with n.
func SlidingLog(n int64, per time.Duration) Limit { return newLimit(algo.Log, n, per) }

// InFlight allows n at once, across all processes. It needs [Limiter.Reserve], [Limiter.Acquire] or
// a middleware, which free the slots. Those of a process that dies are free within 10 s.
// A check's cost is the slots that it takes, at most 1,000.
func InFlight(n int64) Limit {
	l := newLimit(algo.InFlight, n, time.Second)
	l.spec.Period = 0
	return l
}

// Unlimited allows everything, and counts nothing.
func Unlimited() Limit { return Limit{unlimited: true} }

func newLimit(kind algo.Kind, n int64, per time.Duration) Limit {
	switch {
	case n < 0 || n > MaxCount:
		return invalid("the count is %d, and must be from 0 to 10^15", n)
	case per < time.Millisecond || per > MaxPeriod:
		return invalid("the period is %v, and must be from 1ms to 5 years", per)
	}
	return Limit{spec: algo.Spec{Kind: kind, N: n, Cap: n, Period: micros(per)}}
}

func invalid[T int64 | time.Duration | string](format string, value T) Limit {
	return Limit{problem: fmt.Sprintf(format, value)}
}

// micros rounds up, so that a limit is never looser than asked.
func micros(d time.Duration) int64 { return (d + time.Microsecond - 1).Microseconds() }

// WithBurst sets how many tokens a [TokenBucket] holds.
func (l Limit) WithBurst(n int64) Limit {
	switch {
	case l.spec.Kind != algo.Bucket:
		return l.lacks("only a token bucket has a burst")
	case n < 1 || n > MaxCount:
		return invalid("the burst is %d, and must be from 1 to 10^15", n)
	}
	if l.spec.N > 0 { // a count of 0 refuses all
		l.spec.Cap = n
	}
	if l.spec.FillTime() > algo.Forever {
		return invalid("a burst of %d would take over 100 years to refill", n)
	}
	return l
}

// WithLockout refuses a key for d once a request has used up its allowance, or
// until the allowance has room if that is later. Refunding that request lifts
// the lockout, and so does [Limiter.Reset].
func (l Limit) WithLockout(d time.Duration) Limit {
	switch {
	case l.spec.Kind == 0 || l.spec.Kind == algo.InFlight:
		return l.lacks("only a rate or a quota has a lockout")
	case l.spec.Prefetch:
		return Limit{problem: prefetchWithLockout}
	case d < time.Millisecond || d > MaxPeriod:
		return invalid("the lockout is %v, and must be from 1ms to 5 years", d)
	}
	l.spec.Lockout = micros(d)
	return l
}

// lacks is the result of an option that l does not take. Unlimited ignores options, and an invalid limit keeps its problem.
func (l Limit) lacks(rule string) Limit {
	if l.spec.Kind == 0 {
		return l
	}
	return invalid(rule+", and this is %s", l.String())
}

// Shadow makes a limit that is counted and reported, but never refuses and
// sends no headers. [Decision.ShadowRefused] tells what it would have done.
func (l Limit) Shadow() Limit {
	l.spec.Shadow = l.spec.Kind != 0
	return l
}

const prefetchWithLockout = "a limit cannot both prefetch and lock out, since units that are charged ahead would start the lockout"

// Prefetch lets a process charge a busy caller's units in Redis ahead of time, in slices, and answer from them
// with no round trip. It is for global limits and large tenants, and changes nothing without Redis.
//
// A window or quota is never exceeded. What is unused goes back within a second, and until then
// other processes count it as used. A [SlidingLog], a lockout and [InFlight] cannot be prefetched.
func (l Limit) Prefetch() Limit {
	switch {
	case l.spec.Kind == algo.Log:
		return Limit{problem: "a sliding log cannot prefetch, since it records when each request was made; use a sliding window"}
	case l.spec.Kind == algo.InFlight:
		return Limit{problem: "an in-flight limit cannot prefetch, since slots that are taken ahead would stand idle"}
	case l.spec.Lockout > 0:
		return Limit{problem: prefetchWithLockout}
	}
	l.spec.Prefetch = l.spec.Kind != 0
	return l
}

// Kind returns the limit's algorithm.
func (l Limit) Kind() Kind { return Kind(l.spec.Kind) }

// IsShadow reports whether the limit was made by [Limit.Shadow].
func (l Limit) IsShadow() bool { return l.spec.Shadow }

// Capacity returns the most that the limit admits at once: its count, a bucket's burst, or a quota's count and overage.
func (l Limit) Capacity() int64 { return l.spec.Cap }

// Rate returns the limit's count and period: for a [Quota] the longest period, and
// for [InFlight] none. Both are zero if the limit is [Unlimited] or invalid.
func (l Limit) Rate() (n int64, per time.Duration) {
	return l.spec.N, time.Duration(l.spec.Period) * time.Microsecond
}

// Validate says what is wrong with the limit, if anything.
func (l Limit) Validate() error {
	switch {
	case l.problem != "":
		return errors.New("invalid limit: " + l.problem)
	case l.spec.Kind == 0 && !l.unlimited:
		return errors.New("no limit is set; for none, use core.Unlimited()")
	}
	return nil
}
