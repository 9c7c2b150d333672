// Package ginmw is Headgate's middleware for Gin.
package ginmw

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/headgate/headgate/adapter/httpkit"
	"github.com/headgate/headgate/gate"
)

// New returns middleware that charges the rules together, all or nothing, for an engine, a group or a route.
// A refusal aborts the chain. It panics on a bad rule, and names it.
//
// The client's address follows the gate's TrustedProxies, not Gin's, which trusts everyone by default.
func New(g *gate.Gate, rules ...gate.Rule) gin.HandlerFunc {
	guard := g.Guard(rules...)
	return func(c *gin.Context) {
		v := guard.Decide(source{c}, httpkit.RequestID(c.Writer, c.Request))
		switch {
		case v.Response != nil:
			respond(&v, c)
		case v.Context == nil:
			c.Next()
		default:
			follow(&v, c)
		}
	}
}

// Usage returns a handler that shows callers their own standing under the rules, as JSON, and spends none of it.
func Usage(g *gate.Gate, rules ...gate.Rule) gin.HandlerFunc {
	guard := g.Guard(rules...)
	return func(c *gin.Context) {
		v := guard.Usage(source{c})
		respond(&v, c)
	}
}

func respond(v *gate.Verdict, c *gin.Context) {
	c.Abort()
	c.Request = httpkit.Respond(v, c.Writer, c.Request)
}

// follow runs the rest of the chain, and tells the verdict how its response ended.
func follow(v *gate.Verdict, c *gin.Context) {
	w := &writer{ResponseWriter: c.Writer}
	x := &w.exchange
	c.Request = x.Start(v, c.Writer, c.Request)
	c.Writer = w
	defer func() {
		w.remove(c)
		if c.Writer.Written() { // the writer misses a hijack, and a second route, since HandleContext drops it
			x.Sending(c.Writer.Status())
		}
		x.End()
	}()
	c.Next()
	x.Returned(c.Writer.Status())
	if x.NeedsStatus() && len(c.Errors) > 0 && c.Writer.Status() == http.StatusOK && !c.Writer.Written() {
		// An outer middleware has yet to turn the errors into a status.
		c.Writer = statusWriter{c.Writer, x.AwaitStatus()}
	}
}
