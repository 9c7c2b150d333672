package gate

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/keyfunc"
)

// Dialect is a set of response headers that describe a limit. A refusal has Retry-After in all of them.
type Dialect int

const (
	// XRateLimit sends X-RateLimit-Limit, -Remaining and -Reset, the last in seconds since the Unix epoch.
	XRateLimit Dialect = iota
	// XRateLimitDelta is XRateLimit with -Reset in seconds from now.
	XRateLimitDelta
	// IETFDraft10 sends RateLimit-Policy and RateLimit, as in draft-ietf-httpapi-ratelimit-headers-10.
	IETFDraft10
	// NoHeaders sends none.
	NoHeaders
)

// headerNames are in net/http's canonical form, so that adapters can assign them straight into the map.
var headerNames = [...][]string{
	XRateLimit:      {"X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset"},
	XRateLimitDelta: {"X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset"},
	IETFDraft10:     {"Ratelimit-Policy", "Ratelimit"},
	NoHeaders:       nil,
}

// A shownLimit is a rule that applied to the request, and whose figures its caller may see.
type shownLimit struct {
	*use
	guard *Guard
}

// shownLimits appends those of r and the results outside it, tightest first. A counter that was met twice is there once.
func (r *Result) shownLimits(limits []shownLimit) []shownLimit {
	for at := r; at != nil; at = at.outer {
		config := &at.guard.gate.config
		if config.Headers == NoHeaders && config.OwnHeaders == nil {
			continue
		}
		for i := range at.uses {
			u := &at.uses[i]
			if u.decision.ResetAt.IsZero() || u.decision.Shadow || u.rule.Private {
				continue
			}
			if !slices.ContainsFunc(limits, u.sameCounter) {
				limits = append(limits, shownLimit{u, at.guard})
			}
		}
	}
	if len(limits) > 1 {
		slices.SortStableFunc(limits, byTightness)
	}
	return limits
}

func (u *use) sameCounter(other shownLimit) bool {
	return u.rule.Name == other.rule.Name && u.key == other.key && *u.limit == *other.limit
}

func byTightness(a, b shownLimit) int {
	switch {
	case a.decision.Tighter(b.decision):
		return -1
	case b.decision.Tighter(a.decision):
		return 1
	default:
		return 0
	}
}

// resetAfter returns the time until the reset that the headers show of d, which is one of r's limits or an outer one.
// With nothing left, that is when the next request can pass, so that a client that sleeps until then keeps its rate.
func (r *Result) resetAfter(d *core.Decision) time.Duration {
	switch {
	case d.Reason == core.OverLimit:
		return r.decision.RetryAfter
	case d.NextAfter > 0:
		return d.NextAfter
	default:
		return d.ResetAfter
	}
}

// hideQuota removes the headers that the results outside r have set on its response, unless v replaces them.
func (v *Verdict) hideQuota(r *Result) {
	outer := r.outer
	for outer != nil && outer.sent == nil {
		outer = outer.outer
	}
	if outer == nil || outer.id.answersApart(r.id) {
		return
	}
	outer.hidden.Store(true)
	for _, name := range outer.sent {
		if !slices.Contains(v.names, name) {
			v.setHeader(name, "")
		}
	}
}

// showQuota describes the limits that the request has met so far, in the way of the tightest one's gate.
func (v *Verdict) showQuota(source keyfunc.Source) {
	r := v.result
	defer v.hideQuota(r)
	limits := r.shownLimits(make([]shownLimit, 0, 4))
	if len(limits) == 0 || limits[0].decision.Reason != r.decision.Reason {
		return // other limits' figures would contradict a refusal
	}
	guard := limits[0].guard
	config := &guard.gate.config
	switch config.Headers {
	case XRateLimit, XRateLimitDelta:
		r.headerValues = r.formatXRateLimit(limits[0].decision, config.Headers)
	case IETFDraft10:
		r.headerValues[0], r.headerValues[1] = r.formatIETF(limits)
	case NoHeaders:
	}
	v.names = slices.Clip(headerNames[config.Headers]) // which all requests share
	v.values = r.headerValues[:len(v.names)]
	if config.OwnHeaders != nil {
		h := http.Header{}
		config.OwnHeaders(guard.decidedRequest(source, v), r.asShown(limits), h)
		for name, values := range cleanHeader(h) {
			v.setHeader(name, strings.Join(values, ", "))
		}
	}
	r.sent = v.names
}

// asShown returns the limits' decisions, with the resets that the headers show.
func (r *Result) asShown(limits []shownLimit) []core.Decision {
	decisions := make([]core.Decision, len(limits))
	for i, limit := range limits {
		d := &decisions[i]
		*d = *limit.decision
		d.ResetAfter = r.resetAfter(d)
		d.ResetAt = storeNow(limit.decision).Add(d.ResetAfter)
	}
	return decisions
}

func (r *Result) formatXRateLimit(d *core.Decision, dialect Dialect) [3]string {
	after := r.resetAfter(d)
	reset := seconds(after)
	if dialect == XRateLimit {
		const lastMicro = 999_999 // to round up
		reset = (d.ResetAt.UnixMicro() + (after - d.ResetAfter).Microseconds() + lastMicro) / 1e6
	}
	buf := strconv.AppendInt(make([]byte, 0, 64), d.Limit, 10)
	i := len(buf)
	buf = strconv.AppendInt(buf, d.Remaining, 10)
	j := len(buf)
	text := string(strconv.AppendInt(buf, reset, 10))
	return [...]string{text[:i], text[i:j], text[j:]}
}

// storeNow is when d was made, on the store's clock.
func storeNow(d *core.Decision) time.Time { return d.ResetAt.Add(-d.ResetAfter) }

// retryAfter returns the Retry-After of a decision, if waiting is known to help.
func retryAfter(d *core.Decision) (int64, bool) {
	if d.Reason != core.OverLimit {
		return 0, false
	}
	return max(seconds(d.RetryAfter), 1), true
}

// seconds rounds up, so that a client that waits this long is never early.
func seconds(d time.Duration) int64 {
	whole := int64(d / time.Second)
	if d%time.Second > 0 {
		whole++
	}
	return max(whole, 0)
}
