package outbound

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/headgate/headgate/core"
)

// maxPause bounds the harm of one wrong header. A service that wants longer says so again after it.
const maxPause = 10 * time.Minute

// neverFull refuses only while it is blocked.
var neverFull = core.FixedWindow(core.MaxCount, time.Minute)

// withPauseChecks adds a check that can be blocked for each enforced one that cannot. It does not write to checks.
func withPauseChecks(checks []core.Check) []core.Check {
	all := slices.Clip(checks)
	for _, c := range checks {
		if c.Limit.IsShadow() || canBlock(c) {
			continue
		}
		// Under FailLocal it refuses nobody for an outage, and still keeps this process's pauses.
		added := core.Check{Name: c.Name + ".pause", Key: c.Key, Limit: neverFull, OnFailure: core.FailLocal}
		sameCounter := func(other core.Check) bool { return other.Name == added.Name && other.Key == added.Key }
		if !slices.ContainsFunc(all[len(checks):], sameCounter) {
			all = append(all, added)
		}
	}
	return all
}

// canBlock reports whether [core.Limiter.Block] takes c. An Unlimited limit has no kind.
func canBlock(c core.Check) bool { return c.Limit.Kind() != 0 && !takesSlots(c) }

// pause blocks the enforced checks for d, if that is above zero. It works after ctx has ended.
func pause(ctx context.Context, limiter *core.Limiter, d time.Duration, checks []core.Check) {
	if d <= 0 {
		return
	}
	blocked := slices.DeleteFunc(slices.Clone(checks), func(c core.Check) bool { return c.Limit.IsShadow() || !canBlock(c) })
	if len(blocked) > 0 {
		// The caller needs the response either way. The limiter logs an outage, and the next refusal pauses again.
		_ = limiter.Block(context.WithoutCancel(ctx), d, blocked...)
	}
}

// retryAfter returns the pause that resp asks for, up to maxPause. It is zero if there is none, or it cannot be read.
func retryAfter(resp *http.Response) time.Duration {
	if resp.StatusCode != http.StatusTooManyRequests && resp.StatusCode != http.StatusServiceUnavailable {
		return 0
	}
	value := strings.TrimSpace(resp.Header.Get("Retry-After"))
	// Some services send fractions of a second, which the standard does not allow.
	if strings.Trim(value, "0123456789.") == "" {
		seconds, _ := strconv.ParseFloat(value, 64) // 0 if it is no number, and infinity if it is too large
		return time.Duration(min(seconds, maxPause.Seconds()) * float64(time.Second))
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	// The date is by the sender's clock, which may differ from ours.
	now, err := http.ParseTime(resp.Header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(max(until.Sub(now), 0), maxPause)
}
