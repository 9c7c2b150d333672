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
	guard := newGuard(g, rules)
	return func(c *gin.Context) {
		v := guard.Decide(source{c})
		carryOut(&v, c)
	}
}

// Usage returns a handler that shows callers their own standing under the rules, as JSON, and spends none of it.
func Usage(g *gate.Gate, rules ...gate.Rule) gin.HandlerFunc {
	guard := newGuard(g, rules)
	return func(c *gin.Context) {
		v := guard.Usage(source{c})
		carryOut(&v, c)
	}
}

func newGuard(g *gate.Gate, rules []gate.Rule) *gate.Guard {
	// This lets gate.From take a *gin.Context, where c.Set would cost every request a map.
	gate.RegisterContextKey(gin.ContextRequestKey)
	return g.Guard(rules...)
}

func carryOut(v *gate.Verdict, c *gin.Context) {
	original := c.Request
	c.Request = httpkit.Prepare(v, c.Writer, original)
	if v.Response != nil {
		c.Abort()
		httpkit.Respond(c.Writer, v.Response)
		return
	}
	defer httpkit.HandBack(original, c.Request)
	if v.Done != nil {
		follow(v, c)
		return
	}
	c.Next()
}

// follow runs the rest of the chain, and tells the verdict how its response ended.
func follow(v *gate.Verdict, c *gin.Context) {
	returned := false
	defer func() {
		if c.Writer.Written() { // a panic cannot take it back
			v.Done(c.Writer.Status())
		} else if !returned {
			v.Done(http.StatusInternalServerError)
		}
	}()
	c.Next()
	returned = true
	if v.WantsStatus && len(c.Errors) > 0 && c.Writer.Status() == http.StatusOK && !c.Writer.Written() {
		// An outer middleware has yet to turn the errors into a status.
		c.Writer = statusWriter{c.Writer, httpkit.AwaitStatus(v.Context, v.Done)}
	} else {
		v.Done(c.Writer.Status())
	}
}

type statusWriter struct {
	gin.ResponseWriter
	chosen func(status int)
}

func (w statusWriter) WriteHeader(status int) {
	if w.ResponseWriter.WriteHeader(status); status > 0 { // Gin passes -1 for "as it is"
		w.chosen(w.Status())
	}
}

func (w statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
