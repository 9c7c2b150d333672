// Package echo5mw is Headgate's middleware for Echo v5.
package echo5mw

import (
	"net/http"

	"github.com/labstack/echo/v5"

	"github.com/headgate/headgate/adapter/httpkit"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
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
			v := guard.Decide(newSource(c))
			return carryOut(&v, c, next)
		}
	}
}

// Usage returns a handler that shows callers their own standing under the rules, as JSON, and spends none of it.
func Usage(g *gate.Gate, rules ...gate.Rule) echo.HandlerFunc {
	guard := g.Guard(rules...)
	return func(c *echo.Context) error {
		v := guard.Usage(newSource(c))
		return carryOut(&v, c, nil)
	}
}

func carryOut(v *gate.Verdict, c *echo.Context, next echo.HandlerFunc) error {
	original := c.Request()
	prepared := httpkit.Prepare(v, c.Response(), original)
	c.SetRequest(prepared)
	if v.Response != nil {
		httpkit.Respond(c.Response(), v.Response)
		return nil
	}
	defer httpkit.HandBack(original, prepared)
	if v.Done != nil {
		return follow(v, c, next)
	}
	return next(c)
}

// follow runs the handler, and tells the verdict how its response ended.
func follow(v *gate.Verdict, c *echo.Context, next echo.HandlerFunc) error {
	writer := c.Response()
	outer, _ := echo.UnwrapResponse(writer) // the error handler writes to outer, and the handler to inner
	inner, own := writer.(*echo.Response)
	if own {
		outer = inner
	} else {
		// Gzip and automatic HEAD keep the status from Echo's own response until after this middleware has returned.
		inner = echo.NewResponse(writer, c.Logger())
		inner.Status = http.StatusOK
		c.SetResponse(response{inner})
		defer func() {
			if c.Response() == (response{inner}) {
				c.SetResponse(writer)
			}
		}()
	}
	if outer == nil {
		outer = inner
	}

	returned := false
	defer func() {
		if inner.Committed { // a panic cannot take it back
			v.Done(inner.Status)
		} else if !returned {
			v.Done(http.StatusInternalServerError)
		}
	}()
	err := next(c)
	returned = true
	if v.WantsStatus && err != nil && !inner.Committed { // the error handler picks the status, later
		chosen := httpkit.AwaitStatus(v.Context, v.Done)
		outer.Before(func() { chosen(outer.Status) })
	} else {
		v.Done(inner.Status)
	}
	return err
}

// As a writer, a response is no *echo.Response, so echo.UnwrapResponse looks past it to Echo's own.
type response struct{ *echo.Response }

type source struct {
	keyfunc.HTTPSource
	c *echo.Context
}

func newSource(c *echo.Context) *source { return &source{keyfunc.HTTPSource{Request: c.Request()}, c} }

func (s *source) Param(name string) string { return s.DecodeParam(s.c.Param(name)) }

func (s *source) Native() any { return s.c }

func (s *source) Value(key any) any {
	if name, ok := key.(string); ok {
		if value := s.c.Get(name); value != nil {
			return value
		}
	}
	return s.HTTPSource.Value(key)
}
