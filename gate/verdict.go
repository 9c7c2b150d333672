package gate

import (
	"context"
	"iter"
	"net/http"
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

	result      *Result
	staleNames  []string // of the quota headers that an outer middleware has set
	quotaNames  []string
	quotaValues [3]string
	ownHeaders  http.Header
	contentType string
	retryAfter  string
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

// Headers yields the response headers to replace, in order and with canonical names. An empty value removes one.
//
// An adapter may apply them again if the handler has dropped them. It yields nothing once an inner middleware has
// taken them off the response.
func (v *Verdict) Headers() iter.Seq2[string, string] {
	// A method value would move the verdict, and the caller's loop, to the heap.
	return func(yield func(name, value string) bool) { v.yieldHeaders(yield) }
}

func (v *Verdict) yieldHeaders(yield func(name, value string) bool) {
	if v.result != nil && v.result.hidden.Load() {
		return
	}
	for _, name := range v.staleNames {
		if !yield(name, "") {
			return
		}
	}
	for i, name := range v.quotaNames {
		if !yield(name, v.quotaValues[i]) {
			return
		}
	}
	for name, values := range v.ownHeaders {
		if !yield(name, strings.Join(values, ", ")) {
			return
		}
	}
	if v.retryAfter != "" && !yield("Retry-After", v.retryAfter) {
		return
	}
	if v.Response == nil || !yield("Content-Type", v.contentType) || !yield("Cache-Control", "no-store") {
		return
	}
	for _, name := range cacheOverrides {
		if !yield(name, "") {
			return
		}
	}
}

// cacheOverrides are headers that some cache obeys in place of Cache-Control. Left by an outer
// middleware, one would have it serve this caller's answer to others.
var cacheOverrides = []string{"Expires", "X-Accel-Expires", "Surrogate-Control", "Cdn-Cache-Control", "Cloudflare-Cdn-Cache-Control"}
