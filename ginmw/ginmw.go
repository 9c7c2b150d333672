// Package ginmw is Headgate's middleware for Gin.
package ginmw

import (
	"context"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/internal/httpview"
)

// A *gin.Context hides its request's context by default. This lets gate.From find it, where c.Set would cost
// every request a map.
func init() { httpview.RequestKey = gin.ContextRequestKey }

// New returns middleware that charges the rules together, all or nothing, for an engine, a group or a route.
// A refusal aborts the chain. It panics on a bad rule, and names it.
//
// The client's address follows the gate's TrustedProxies, not Gin's, which trusts everyone by default.
func New(g *gate.Gate, rules ...gate.Rule) gin.HandlerFunc {
	guard := g.Guard(rules...)
	return func(c *gin.Context) { _ = guard.Serve(newExchange(c)) } // neither Next nor Respond fails here
}

// Usage returns a handler that shows callers their own standing under the rules, as JSON, and spends none of it.
func Usage(g *gate.Gate, rules ...gate.Rule) gin.HandlerFunc {
	guard := g.Guard(rules...)
	return func(c *gin.Context) { _ = guard.ServeUsage(newExchange(c)) }
}

func newExchange(c *gin.Context) *exchange {
	x := &exchange{c: c}
	x.Writer, x.Request = c.Writer, c.Request
	return x
}

type exchange struct {
	httpview.Exchange
	c *gin.Context
}

func (x *exchange) Param(name string) string { return x.c.Param(name) }

func (x *exchange) Native() any { return x.c }

func (x *exchange) Value(key any) any {
	if value, ok := x.c.Get(key); ok {
		return value
	}
	return x.Exchange.Value(key)
}

func (x *exchange) SetContext(ctx context.Context) {
	x.Exchange.SetContext(ctx)
	x.c.Request = x.Request
}

func (x *exchange) Next() error {
	defer x.Finish()
	x.c.Next()
	return nil
}

func (x *exchange) Follow(wantStatus bool, done func(status int)) error {
	c := x.c
	defer func() {
		if c.Writer.Written() { // a panic cannot take it back
			done(c.Writer.Status())
		}
	}()
	err := x.Next()
	if wantStatus && len(c.Errors) > 0 && c.Writer.Status() == http.StatusOK && !c.Writer.Written() {
		// An outer middleware has yet to turn the errors into a status.
		c.Writer = statusWriter{c.Writer, httpview.AwaitStatus(x.Context(), done)}
	} else {
		done(c.Writer.Status())
	}
	return err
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

func (x *exchange) Respond(status int, body []byte) error {
	x.c.Abort()
	return x.Exchange.Respond(status, body)
}
