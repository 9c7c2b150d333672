// Package echo5mw is Headgate's middleware for Echo v5.
package echo5mw

import (
	"net/http"

	"github.com/labstack/echo/v5"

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
		return func(c *echo.Context) error {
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
	return func(c *echo.Context) error {
		v := guard.Usage(httpkit.Source(c))
		c.SetRequest(httpkit.Respond(&v, c.Response(), c.Request()))
		return nil
	}
}

// follow runs the handler, and tells the verdict how its response ended.
func follow(v *gate.Verdict, c *echo.Context, next echo.HandlerFunc) error {
	writer, x := c.Response(), new(httpkit.Exchange)
	if own, ok := writer.(*echo.Response); ok { // go beneath it, since handlers may assert its type
		c.SetRequest(x.Start(v, own.ResponseWriter, c.Request()))
		own.ResponseWriter = x.Writer()
	} else {
		// Gzip and automatic HEAD keep the status from Echo's own response until after this middleware has returned.
		c.SetRequest(x.Start(v, writer, c.Request()))
		c.SetResponse(x.Writer())
		defer func() {
			if c.Response() == x.Writer() {
				c.SetResponse(writer)
			}
		}()
	}
	defer x.End()
	err := next(c)
	x.Returned(http.StatusOK)
	if err != nil && x.NeedsStatus() { // the error handler picks the status, later
		chosen := x.AwaitStatus()
		if response, _ := echo.UnwrapResponse(writer); response != nil {
			response.Before(func() { chosen(response.Status) })
		}
	}
	return err
}
