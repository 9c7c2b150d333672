// Package echomw is Headgate's middleware for Echo v4. For Echo v5, see the module contrib/echo5mw.
package echomw

import (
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

type exchange struct{ httpview.Echo[echo.Context] }

func newExchange(c echo.Context, next echo.HandlerFunc) *exchange {
	x := new(exchange)
	x.Ctx, x.Handler, x.Writer, x.Request = c, next, c.Response(), c.Request()
	return x
}

func (x *exchange) Follow(wantStatus bool, done func(status int)) error {
	r := response{x.Ctx.Response()}
	return x.FollowResponse(r, r, wantStatus, done)
}

type response struct{ *echo.Response }

func (r response) Sent() (int, bool) { return r.Status, r.Committed }

func (r response) OnStatus(f func(status int)) { r.Before(func() { f(r.Status) }) }
