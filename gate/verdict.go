package gate

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/headgate/headgate/core"
)

// Verdict is what an adapter is to do with a request; applications do not need it. In this order, the adapter:
//
//  1. puts Context on the request, and applies [Verdict.Headers] to the response;
//  2. sends Response if there is one, and otherwise runs the handler;
//  3. calls Done when the response has ended.
//
// The zero Verdict lets the request pass untouched. Statuses are HTTP's, which another protocol maps to its own.
type Verdict struct {
	// Context replaces the request's, so that [From] finds the result. It is nil if no decision was made.
	Context context.Context

	// Response answers in the handler's place. It is nil if the request passes. Its Status and Body are set,
	// and its Header, whose names are canonical, goes on top of Headers. Body must not be changed.
	Response *Response

	// Done frees slots and settles costs. It is nil if there are none; otherwise it must be called, even if the
	// handler panics. Any goroutine may call it, and only the first call counts.
	Done func(status int)

	// WantsStatus is set if Done needs the status that the client got. That is 500 for a panic before any was
	// sent, and 0 if it is unknown.
	WantsStatus bool

	result        *Result
	names, values []string // of the headers
}

// Decision returns this middleware's own decision. It reports false if there is none, because no rule applied or
// because of an error.
func (v *Verdict) Decision() (core.Decision, bool) {
	if v.result == nil {
		return core.Decision{}, false
	}
	return v.result.decision, true
}

// RetryAfter returns the wait that gets a refused request past every limit that it met, if waiting is known to help.
func (v *Verdict) RetryAfter() (time.Duration, bool) {
	d, _ := v.Decision()
	return d.RetryAfter, d.Reason == core.OverLimit
}

// Headers returns the response headers to replace: each canonical name once, and its value at the same index.
// An empty value removes the header. Neither slice may be changed.
//
// An adapter applies them again if the handler has changed them. There are none once an inner middleware has
// taken them off the response.
func (v *Verdict) Headers() (names HeaderNames, values []string) {
	if v.result != nil && v.result.hidden.Load() {
		return nil, nil
	}
	return v.names, v.values
}

// HeaderNames are the names of a verdict's headers.
type HeaderNames []string

// Index returns the index of name, in any case, or -1.
func (names HeaderNames) Index(name string) int {
	for i, own := range names {
		// Most names differ in length, and most others are the same.
		if len(own) == len(name) && (own == name || strings.EqualFold(own, name)) {
			return i
		}
	}
	return -1
}

func (v *Verdict) setHeader(name, value string) {
	if i := slices.Index(v.names, name); i >= 0 {
		v.values[i] = value
		return
	}
	v.names = append(v.names, name)
	v.values = append(v.values, value)
}

// respond makes the verdict answer in the handler's place.
func (v *Verdict) respond(response *Response, contentType string) {
	more := 3 + len(cacheOverrides) // with Retry-After
	v.Response = response
	v.names = slices.Grow(v.names, more)
	v.values = slices.Grow(v.values, more)
	v.setHeader("Content-Type", contentType)
	v.setHeader("Cache-Control", "no-store")
	for _, name := range cacheOverrides {
		v.setHeader(name, "")
	}
}

// cacheOverrides are headers that some cache obeys in place of Cache-Control. Left by an outer
// middleware, one would have it serve this caller's answer to others.
var cacheOverrides = []string{"Expires", "X-Accel-Expires", "Surrogate-Control", "Cdn-Cache-Control", "Cloudflare-Cdn-Cache-Control"}
