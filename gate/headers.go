package gate

import (
	"encoding/json"
	"fmt"
	"strconv"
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

func (r *Result) dialect() Dialect { return r.guard.gate.config.Headers }

// shown returns the result, of r and those outside it, that the response's quota headers describe, or nil.
func (r *Result) shown() *Result {
	var tightest *Result
	for ; r != nil; r = r.outer {
		d := &r.decision
		if !d.ResetAt.IsZero() && !d.Shadow && r.dialect() != NoHeaders && (tightest == nil || tighter(d, &tightest.decision)) {
			tightest = r
		}
		if !d.Allowed { // other limits' figures would contradict a refusal
			break
		}
	}
	return tightest
}

// hideQuota removes the headers that outer and the results outside it have set.
func (v *Verdict) hideQuota(outer *Result) {
	if shown := outer.shown(); shown != nil {
		shown.hidden.Store(true)
		v.staleNames = headerNames[shown.dialect()]
	}
}

// showQuota leaves the headers of one limit on the response: the one that refused, or else the tightest.
func (v *Verdict) showQuota() {
	r := v.result
	if r.shown() != r {
		if !r.decision.Allowed {
			v.hideQuota(r.outer)
		}
		return
	}
	v.hideQuota(r.outer)
	v.quotaNames = headerNames[r.dialect()]
	if r.dialect() == IETFDraft10 {
		v.quotaValues[0], v.quotaValues[1] = r.formatIETF()
	} else {
		v.quotaValues[0], v.quotaValues[1], v.quotaValues[2] = r.formatXRateLimit()
	}
}

func (r *Result) formatXRateLimit() (limit, remaining, resetText string) {
	d := &r.decision
	reset := d.ResetAt.Unix()
	if r.dialect() == XRateLimitDelta {
		reset = seconds(d.ResetAfter)
	} else if d.ResetAt.Nanosecond() > 0 {
		reset++
	}
	buf := strconv.AppendInt(make([]byte, 0, 64), d.Limit, 10)
	i := len(buf)
	buf = strconv.AppendInt(buf, d.Remaining, 10)
	j := len(buf)
	text := string(strconv.AppendInt(buf, reset, 10))
	return text[:i], text[i:j], text[j:]
}

func (r *Result) formatIETF() (policy, state string) {
	d := &r.decision
	name := r.guard.labels[d.Name].header
	limit := r.use(d.Name).limit
	quota, window := limit.Rate()
	if start, end := limit.PeriodAt(storeNow(d)); !start.IsZero() {
		window = end.Sub(start)
	}
	wait := seconds(d.ResetAfter)
	if after, ok := retryAfter(d); ok {
		wait = after // the draft wants Retry-After no earlier than t
	}

	buf := appendParam(append(make([]byte, 0, 128), name...), ";q=", quota)
	if window > 0 && window%time.Second == 0 { // the draft has whole seconds only
		buf = appendParam(buf, ";w=", seconds(window))
	} else if window == 0 {
		buf = append(buf, `;qu="concurrent-requests"`...)
	}
	i := len(buf)
	buf = appendParam(append(buf, name...), ";r=", d.Remaining)
	text := string(appendParam(buf, ";t=", wait))
	return text[:i], text[i:]
}

// storeNow is when d was made, on the store's clock.
func storeNow(d *core.Decision) time.Time { return d.ResetAt.Add(-d.ResetAfter) }

func appendParam(buf []byte, prefix string, n int64) []byte {
	const maxInteger = 999_999_999_999_999 // of a structured field
	return strconv.AppendInt(append(buf, prefix...), min(n, maxInteger), 10)
}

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

// A label is a rule's name, quoted at set-up for the places where it is sent.
type label struct {
	header string // an RFC 9651 string, which holds only printable ASCII: the rest is percent-encoded
	json   []byte
}

func newLabel(name string) label {
	header := []byte{'"'}
	for _, c := range []byte(name) {
		switch {
		case c == '"' || c == '\\':
			header = append(header, '\\', c)
		case c < ' ' || c > '~' || c == '%':
			header = fmt.Appendf(header, "%%%02X", c)
		default:
			header = append(header, c)
		}
	}
	quoted, _ := json.Marshal(name) // a string always encodes
	return label{header: string(header) + `"`, json: quoted}
}
