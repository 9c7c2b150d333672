// Package outbound keeps the HTTP requests of a whole fleet within another service's limits.
package outbound

import (
	"errors"
	"net/http"
	"slices"

	"github.com/headgate/headgate/core"
)

// Transport is an [http.RoundTripper] that sends each request once its checks admit it. It is safe for concurrent use.
//
// A request waits as in [core.Limiter.Acquire], and fails with that method's errors. Only its context and
// [http.Client.Timeout] bound the wait, and nothing bounds how many wait. An [core.InFlight] slot is held
// until the response's body is closed or read to its end, the round trip fails, or the context ends.
//
// A 429 or 503 with Retry-After pauses the request's checks in every process that shares the store, for
// at most 10 minutes. Shadow limits are not paused. That response is returned, and nothing is retried.
type Transport struct {
	// Base sends the requests. The default is [http.DefaultTransport].
	Base http.RoundTripper
	// Limiter is required.
	Limiter *core.Limiter
	// Checks returns a request's limits, and is required. A request that has none is sent at once, and pauses nobody.
	Checks func(*http.Request) []core.Check
}

// RoundTrip waits for the request's turn, and sends it.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	checks, release, err := t.awaitTurn(req)
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close() // the first error says more
		}
		return nil, err
	}
	// The slots are freed here, also after a panic, unless the body takes them over.
	bodyHolds := false
	defer func() {
		if !bodyHolds {
			release()
		}
	}()

	resp, err := t.base().RoundTrip(req)
	if err != nil || resp == nil {
		return resp, err
	}
	// This comes before any slot is freed, or the next waiter would slip through.
	pause(req.Context(), t.Limiter, retryAfter(resp), checks)
	if resp.Body != nil && resp.Body != http.NoBody && slices.ContainsFunc(checks, takesSlots) {
		resp.Body = holdUntilDone(req.Context(), resp.Body, release)
		bodyHolds = true
	}
	return resp, nil
}

// CloseIdleConnections calls that method of Base, if it has one.
func (t *Transport) CloseIdleConnections() {
	if base, ok := t.base().(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}

func (t *Transport) awaitTurn(req *http.Request) (checks []core.Check, release func(), err error) {
	switch {
	case t.Limiter == nil:
		return nil, nil, errors.New("headgate: outbound.Transport has no Limiter")
	case t.Checks == nil:
		return nil, nil, errors.New("headgate: outbound.Transport has no Checks function")
	}
	checks = withPauseChecks(t.Checks(req))
	release, err = t.Limiter.Acquire(req.Context(), checks...)
	return checks, release, err
}

func (t *Transport) base() http.RoundTripper {
	if t.Base == nil {
		return http.DefaultTransport
	}
	return t.Base
}

func takesSlots(c core.Check) bool { return c.Limit.Kind() == core.KindInFlight }
