// Package echo5mw is Headgate's middleware for Echo v5.
package echo5mw

import (
	"net/http"

	"github.com/labstack/echo/v5"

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
		return func(c *echo.Context) error { return guard.Serve(newExchange(c, next)) }
	}
}

// Usage returns a handler that shows callers their own standing under the rules, as JSON, and spends none of it.
func Usage(g *gate.Gate, rules ...gate.Rule) echo.HandlerFunc {
	guard := g.Guard(rules...)
	return func(c *echo.Context) error { return guard.ServeUsage(newExchange(c, nil)) }
}

type exchange struct{ httpview.Echo[*echo.Context] }

func newExchange(c *echo.Context, next echo.HandlerFunc) *exchange {
	x := new(exchange)
	x.Ctx, x.Handler, x.Writer, x.Request = c, next, c.Response(), c.Request()
	return x
}

func (x *exchange) Follow(wantStatus bool, done func(status int)) error {
	c, writer := x.Ctx, x.Writer
	if own, ok := writer.(*echo.Response); ok {
		return x.FollowResponse(response{own}, response{own}, wantStatus, done)
	}
	// Gzip and automatic HEAD keep the status from Echo's own response until after this middleware has returned.
	inner := response{echo.NewResponse(writer, c.Logger())}
	inner.Status = http.StatusOK
	c.SetResponse(inner)
	defer func() {
		if c.Response() == inner {
			c.SetResponse(writer)
		}
	}()
	outer := inner
	if own, err := echo.UnwrapResponse(writer); err == nil {
		outer = response{own}
	}
	return x.FollowResponse(inner, outer, wantStatus, done)
}

// As a writer, a response is no *echo.Response, so echo.UnwrapResponse looks past it to Echo's own.
type response struct{ *echo.Response }

func (r response) Sent() (int, bool) { return r.Status, r.Committed }

func (r response) OnStatus(f func(status int)) { r.Before(func() { f(r.Status) }) }
