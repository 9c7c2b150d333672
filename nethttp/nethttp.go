// Package nethttp is Headgate's middleware for net/http, and for routers such as chi that share its types.
package nethttp

import (
	"cmp"
	"net/http"
	"sync/atomic"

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
			v := guard.Decide(keyfunc.HTTPSource{Request: r})
			prepared := httpkit.Prepare(&v, w, r)
			if v.Response != nil {
				httpkit.Respond(w, v.Response)
				return
			}
			defer httpkit.HandBack(r, prepared)
			if v.Done != nil {
				follow(&v, next, w, prepared)
				return
			}
			next.ServeHTTP(w, prepared)
		})
	}
}

// Usage returns a handler that shows callers their own standing under the rules, as JSON, and spends none of it.
func Usage(g *gate.Gate, rules ...gate.Rule) http.Handler {
	guard := g.Guard(rules...)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := guard.Usage(keyfunc.HTTPSource{Request: r})
		httpkit.Prepare(&v, w, r)
		httpkit.Respond(w, v.Response)
	})
}

// follow runs the handler, and tells the verdict how its response ended.
func follow(v *gate.Verdict, next http.Handler, w http.ResponseWriter, r *http.Request) {
	var status atomic.Int64 // a handler may write from a goroutine that outlives it
	if v.WantsStatus {
		w = watch(w, func(code int) { status.CompareAndSwap(0, int64(code)) })
	}
	// A panic cannot take back a status that was sent.
	defer func() { v.Done(cmp.Or(int(status.Load()), http.StatusInternalServerError)) }()
	next.ServeHTTP(w, r)
	status.CompareAndSwap(0, http.StatusOK)
}
