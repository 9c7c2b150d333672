// Package nethttp is Headgate's middleware for net/http, and for routers such as chi that share its types.
package nethttp

import (
	"net/http"

	"github.com/headgate/headgate/adapter/httpkit"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
)

// New returns middleware that charges the rules together, all or nothing. Wrap a whole router in it, or one
// route's handler. It panics on a bad rule, and names it.
func New(g *gate.Gate, rules ...gate.Rule) func(http.Handler) http.Handler {
	guard := g.Guard(rules...)
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			v := guard.Decide(keyfunc.HTTPSource{Request: r}, httpkit.RequestID(w, r))
			switch {
			case v.Response != nil:
				httpkit.Respond(&v, w, r)
			case v.Context == nil:
				next.ServeHTTP(w, r)
			default:
				follow(&v, next, w, r)
			}
		})
	}
}

// Usage returns a handler that shows callers their own standing under the rules, as JSON, and spends none of it.
func Usage(g *gate.Gate, rules ...gate.Rule) http.Handler {
	guard := g.Guard(rules...)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := guard.Usage(keyfunc.HTTPSource{Request: r})
		httpkit.Respond(&v, w, r)
	})
}

// follow runs the handler, and tells the verdict how its response ended.
func follow(v *gate.Verdict, next http.Handler, w http.ResponseWriter, r *http.Request) {
	x := new(httpkit.Exchange)
	r = x.Start(v, w, r)
	defer x.End()
	next.ServeHTTP(x.Writer(), r)
	x.Returned(http.StatusOK)
}
