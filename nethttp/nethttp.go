// Package nethttp is Headgate's middleware for net/http, and for routers such as chi that share its types.
package nethttp

import (
	"net/http"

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

type exchange struct {
	httpview.Exchange
	next http.Handler
}

func (x *exchange) Next() error {
	defer x.Finish()
	x.next.ServeHTTP(x.Writer, x.Request)
	return nil
}
