package gate

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/headgate/headgate/core"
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

// A headerList is headers to replace: each canonical name once, and its value at the same index. An empty value removes one.
type headerList struct{ names, values []string }

var noHeaders headerList

func (h *headerList) set(name, value string) {
	if i := slices.Index(h.names, name); i >= 0 {
		h.values[i] = value
		return
	}
	h.names = append(h.names, name)
	h.values = append(h.values, value)
}

// shownLimits appends the uses of r and the results outside it whose figures the caller may see, tightest first.
// A counter that was met twice is there once.
func (r *Result) shownLimits(limits []*use) []*use {
	for ; r != nil; r = r.outer {
		for i := range r.uses {
			if u := &r.uses[i]; u.isShown() && !slices.ContainsFunc(limits, u.sameCounter) {
				limits = append(limits, u)
			}
		}
	}
	if len(limits) > 1 {
		slices.SortStableFunc(limits, byTightness)
	}
	return limits
}

func (u *use) isShown() bool {
	config := u.rule.guard.config
	hasHeaders := config.Headers != NoHeaders || config.OwnHeaders != nil
	return hasHeaders && !u.decision.ResetAt.IsZero() && !u.decision.Shadow && !u.rule.Private
}

func (u *use) sameCounter(other *use) bool {
	return u.rule.Name == other.rule.Name && u.key == other.key && *u.limit == *other.limit
}

func byTightness(a, b *use) int {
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

// replaceOuterHeaders leaves the response's limits to r. The outer middlewares stop setting their headers. Those
// that neither r nor refusalHeader has are removed, by them too, since each may have a header map of its own.
func (r *Result) replaceOuterHeaders(refusalHeader http.Header) {
	removals := &noHeaders
	for outer := r.outer; outer != nil && !outer.id.differs(r.id); outer = outer.outer {
		for _, name := range outer.headers.names[:outer.limitHeaders] {
			if !slices.Contains(r.headers.names, name) && refusalHeader[name] == nil {
				r.headers.set(name, "")
				removals = &headerList{append(removals.names, name), append(removals.values, "")}
			}
		}
		outer.replacement.Store(removals)
	}
}

// showLimits sets the headers that describe the limits that the request has met so far, in the way of the tightest one's gate.
func (r *Result) showLimits(source decidedSource) {
	limits := r.shownLimits(make([]*use, 0, 4))
	if len(limits) == 0 || limits[0].decision.Reason != r.decision.Reason {
		return // other limits' figures would contradict a refusal
	}
	guard := limits[0].rule.guard
	dialect := guard.config.Headers
	switch dialect {
	case XRateLimit, XRateLimitDelta:
		r.headerValues = r.formatXRateLimit(limits[0].decision, dialect)
	case IETFDraft10:
		r.headerValues[0], r.headerValues[1] = r.formatIETF(limits)
	}
	names := slices.Clip(headerNames[dialect]) // all requests share them
	r.headers = headerList{names, r.headerValues[:len(names)]}
	if guard.config.OwnHeaders != nil {
		h := http.Header{}
		guard.config.OwnHeaders(guard.resolver.Request(source), r.asShown(limits), h)
		for name, values := range cleanHeader(h) {
			r.headers.set(name, strings.Join(values, ", "))
		}
	}
	r.limitHeaders = int32(len(r.headers.names))
}

// asShown returns the limits' decisions, with the resets that the headers show.
func (r *Result) asShown(limits []*use) []core.Decision {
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

// retryAfter returns the Retry-After of a decision, or 0 unless waiting is known to help.
func retryAfter(d *core.Decision) int64 {
	if d.Reason != core.OverLimit {
		return 0
	}
	return max(seconds(d.RetryAfter), 1)
}

// seconds rounds up, so that a client that waits this long is never early.
func seconds(d time.Duration) int64 {
	whole := int64(d / time.Second)
	if d%time.Second > 0 {
		whole++
	}
	return max(whole, 0)
}
