// Package fibermw is Headgate's middleware for Fiber v2. For Fiber v3, see the module contrib/fiber3mw.
package fibermw

import (
	"errors"

	"github.com/gofiber/fiber/v2"

	"github.com/headgate/headgate/adapter/fiberkit"
	"github.com/headgate/headgate/gate"
)

// New returns middleware that charges the rules together, all or nothing, for an app, a group or a route.
// It writes a refusal itself and returns nil, so Fiber's logger sees the status and its error handler does not
// replace the body. It panics on a bad rule, and names it.
//
// The client's address follows the gate's TrustedProxies, not Fiber's ProxyHeader. Immutable is not needed.
func New(g *gate.Gate, rules ...gate.Rule) fiber.Handler { return v2.Middleware(g.Guard(rules...)) }

// Usage returns a handler that shows callers their own standing under the rules, as JSON, and spends none of it.
func Usage(g *gate.Gate, rules ...gate.Rule) fiber.Handler { return v2.Usage(g.Guard(rules...)) }

var v2 = fiberkit.Version[*fiber.Ctx]{
	RequestCtx:    (*fiber.Ctx).Context,
	Context:       (*fiber.Ctx).UserContext,
	SetContext:    (*fiber.Ctx).SetUserContext,
	TimeoutStatus: func(*fiber.Ctx) int { return 0 }, // v2 has no way to abandon a request
	RawHeaders:    func(c *fiber.Ctx) bool { return c.App().Server().DisableHeaderNamesNormalizing },
	DecodedPath:   func(c *fiber.Ctx) bool { return c.App().Config().UnescapePath },
	OwnErrorHandler: func(c *fiber.Ctx) fiber.ErrorHandler {
		if fiberkit.SameHandler(c.App().Config().ErrorHandler, fiber.DefaultErrorHandler) {
			return nil
		}
		return c.App().ErrorHandler
	},
	ErrorStatus: func(err error) int {
		if e, ok := errors.AsType[*fiber.Error](err); ok {
			return e.Code
		}
		return 0
	},
}
