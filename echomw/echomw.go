// Package echomw is Headgate's middleware for Echo v4. For Echo v5, see the module contrib/echo5mw.
package echomw

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/headgate/headgate/adapter/httpkit"
	"github.com/headgate/headgate/gate"
)

// New returns middleware that charges the rules together, all or nothing, for a server, a group or a route.
// It writes a refusal itself and returns nil, so Echo's logger sees the status and its error handler does not
// replace the body. It panics on a bad rule, and names it.
//
// The client's address follows the gate's TrustedProxies, not Echo's IPExtractor.
func New(g *gate.Gate, rules ...gate.Rule) echo.MiddlewareFunc {
	guard := g.Guard(rules...)
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			v := guard.Decide(httpkit.Source(c), httpkit.RequestID(c.Response(), c.Request()))
			switch {
			case v.Response != nil:
				c.SetRequest(httpkit.Respond(&v, c.Response(), c.Request()))
				return nil
			case v.Context == nil:
				return next(c)
			default:
				return follow(&v, c, next)
			}
		}
	}
}

// Usage returns a handler that shows callers their own standing under the rules, as JSON, and spends none of it.
func Usage(g *gate.Gate, rules ...gate.Rule) echo.HandlerFunc {
	guard := g.Guard(rules...)
	return func(c echo.Context) error {
		v := guard.Usage(httpkit.Source(c))
		c.SetRequest(httpkit.Respond(&v, c.Response(), c.Request()))
		return nil
	}
}

// follow runs the handler, and tells the verdict how its response ended.
func follow(v *gate.Verdict, c echo.Context, next echo.HandlerFunc) error {
	response, x := c.Response(), new(httpkit.Exchange)
	c.SetRequest(x.Start(v, response.Writer, c.Request()))
	response.Writer = x.Writer()
	defer x.End()
	err := next(c)
	x.Returned(http.StatusOK)
	if err != nil && x.NeedsStatus() { // the error handler picks the status, later
		chosen := x.AwaitStatus()
		response.Before(func() { chosen(response.Status) })
	}
	return err
}
