// Package fiber3mw is Headgate's middleware for Fiber v3.
//
// Fiber's timeout middleware answers while the handler runs on. A rule's CountIf sees the timeout's status.
// Middleware that comes before the timeout settles the request, and frees its in-flight slots, at that answer.
// To hold a slot until the handler returns, put the middleware after the timeout.
package fiber3mw

import (
	"context"
	"errors"

	"github.com/gofiber/fiber/v3"

	"github.com/headgate/headgate/adapter/fiberkit"
	"github.com/headgate/headgate/gate"
)

// New returns middleware that charges the rules together, all or nothing, for an app, a group or a route.
// It writes a refusal itself and returns nil, so Fiber's logger sees the status and its error handler does not
// replace the body. It panics on a bad rule, and names it.
//
// The client's address follows the gate's TrustedProxies, not Fiber's TrustProxy. Immutable is not needed.
func New(g *gate.Gate, rules ...gate.Rule) fiber.Handler { return v3.Middleware(g.Guard(rules...)) }

// Usage returns a handler that shows callers their own standing under the rules, as JSON, and spends none of it.
func Usage(g *gate.Gate, rules ...gate.Rule) fiber.Handler { return v3.Usage(g.Guard(rules...)) }

var v3 = fiberkit.Version[fiber.Ctx]{
	RequestCtx: fiber.Ctx.RequestCtx,
	Context:    fiber.Ctx.Context,
	SetContext: func(c fiber.Ctx, ctx context.Context) {
		c.SetContext(ctx)
		c.RequestCtx().SetUserValue(gate.ResultKey{}, gate.From(ctx)) // for gate.From(c), since the values of c are its locals
	},
	TimeoutStatus: timeoutStatus,
	RawHeaders:    func(c fiber.Ctx) bool { return c.App().Server().DisableHeaderNamesNormalizing },
	DecodedPath:   func(c fiber.Ctx) bool { return c.App().Config().UnescapePath },
	OwnErrorHandler: func(c fiber.Ctx) fiber.ErrorHandler {
		if fiberkit.SameHandler(c.App().Config().ErrorHandler, fiber.DefaultErrorHandler) {
			return nil
		}
		return c.App().ErrorHandler
	},
	ErrorStatus: func(err error) int {
		if e, _ := errors.AsType[*fiber.Error](err); e != nil {
			return e.Code
		}
		return 0
	},
}

func timeoutStatus(c fiber.Ctx) int {
	if !c.IsAbandoned() { // until then, another goroutine may be setting the response
		return 0
	}
	if response := c.RequestCtx().LastTimeoutErrorResponse(); response != nil {
		return response.StatusCode()
	}
	return 0 // server-sent events abandon their context too
}
