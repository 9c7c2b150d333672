package gate

import (
	"cmp"
	"context"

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

	result *Result
}

// Decision returns this middleware's own decision. It reports false if there is none, because no rule applied or
// because of an error. A refusal's RetryAfter gets the request past every limit that it met.
func (v *Verdict) Decision() (core.Decision, bool) {
	if v.Context == nil {
		return core.Decision{}, false
	}
	return v.result.decision, true
}

// Headers returns the response headers to replace: each canonical name once, and its value at the same index.
// An empty value removes the header. Neither slice may be changed.
//
// An adapter asks again before the response goes out, and undoes what the handler has changed. If by then an inner
// middleware describes the limits, only removals are left.
func (v *Verdict) Headers() (names, values []string) {
	if v.result == nil {
		return nil, nil
	}
	headers := cmp.Or(v.result.replacement.Load(), &v.result.headers)
	return headers.names, headers.values
}
