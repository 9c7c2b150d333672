// Package echomw is Headgate's middleware for Echo v4.
package echomw

import (
	"context"

	"github.com/labstack/echo/v4"

	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/internal/httpview"
)

// New returns middleware that charges the rules together, all or nothing, for a server, a group or a route.
// It writes a refusal itself and returns nil, so Echo's logger sees the status and its error handler does not
// replace the body. It panics on a bad rule, and names it.
//
// The client's address follows the gate's TrustedProxies, not Echo's IPExtractor.
func New(g *gate.Gate, rules ...gate.Rule) echo.MiddlewareFunc {
	guard := g.Guard(rules...)
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error { return guard.Serve(newExchange(c, next)) }
	}
}

// Usage returns a handler that shows callers their own standing under the rules, as JSON, and spends none of it.
func Usage(g *gate.Gate, rules ...gate.Rule) echo.HandlerFunc {
	guard := g.Guard(rules...)
	return func(c echo.Context) error { return guard.ServeUsage(newExchange(c, nil)) }
}

func newExchange(c echo.Context, next echo.HandlerFunc) *exchange {
	x := &exchange{c: c, next: next}
	x.Writer, x.Request = c.Response(), c.Request()
	return x
}

type exchange struct {
	httpview.Exchange
	c    echo.Context
	next echo.HandlerFunc
}

func (x *exchange) Param(name string) string { return x.DecodeParam(x.c.Param(name)) }

func (x *exchange) Native() any { return x.c }

func (x *exchange) Value(key any) any {
	if name, ok := key.(string); ok {
		if value := x.c.Get(name); value != nil {
			return value
		}
	}
	return x.Exchange.Value(key)
}

func (x *exchange) SetContext(ctx context.Context) {
	x.Exchange.SetContext(ctx)
	x.c.SetRequest(x.Request)
}

func (x *exchange) Next() error {
	defer x.Finish()
	return x.next(x.c)
}

func (x *exchange) Follow(wantStatus bool, done func(status int)) error {
	response := x.c.Response()
	defer func() {
		if response.Committed { // a panic cannot take it back
			done(response.Status)
		}
	}()
	err := x.Next()
	if wantStatus && err != nil && !response.Committed {
		// The error handler picks the status, later.
		chosen := httpview.AwaitStatus(x.Context(), done)
		response.Before(func() { chosen(response.Status) })
	} else {
		done(response.Status)
	}
	return err
}
