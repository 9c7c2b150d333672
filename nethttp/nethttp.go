// Package nethttp is Headgate's middleware for net/http, and for routers such as chi that share its types.
package nethttp

import (
	"net/http"
	"sync/atomic"

	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/internal/httpview"
)

// New returns middleware that charges the rules together, all or nothing. Wrap a whole router in it, or one
// route's handler. It panics on a bad rule, and names it.
func New(g *gate.Gate, rules ...gate.Rule) func(http.Handler) http.Handler {
	guard := g.Guard(rules...)
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			x := &exchange{next: next}
			x.Writer, x.Request = w, r
			_ = guard.Serve(x) // neither Next nor Respond fails here
		})
	}
}

// Usage returns a handler that shows callers their own standing under the rules, as JSON, and spends none of it.
func Usage(g *gate.Gate, rules ...gate.Rule) http.Handler {
	guard := g.Guard(rules...)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		x := new(exchange)
		x.Writer, x.Request = w, r
		_ = guard.ServeUsage(x) // Respond does not fail here
	})
}

type exchange struct {
	httpview.Exchange
	next http.Handler
}

func (x *exchange) Next() error {
	defer x.Finish()
	x.next.ServeHTTP(x.Writer, x.Request)
	return nil
}

func (x *exchange) Follow(wantStatus bool, done func(status int)) error {
	var status atomic.Int64 // a handler may write from a goroutine that outlives it
	if wantStatus {
		x.Writer = watch(x.Writer, func(code int) { status.CompareAndSwap(0, int64(code)) })
	}
	defer func() {
		if sent := status.Load(); sent != 0 { // a panic cannot take it back
			done(int(sent))
		}
	}()
	err := x.Next()
	status.CompareAndSwap(0, http.StatusOK)
	return err
}
