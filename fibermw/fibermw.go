// Package fibermw is Headgate's middleware for Fiber v2.
package fibermw

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/gofiber/fiber/v2"

	"github.com/headgate/headgate/gate"
)

// New returns middleware that charges the rules together, all or nothing, for an app, a group or a route.
// It writes a refusal itself and returns nil, so Fiber's logger sees the status and its error handler does not
// replace the body. It panics on a bad rule, and names it.
//
// The client's address follows the gate's TrustedProxies, not Fiber's ProxyHeader. Immutable is not needed.
func New(g *gate.Gate, rules ...gate.Rule) fiber.Handler {
	guard := g.Guard(rules...)
	return func(c *fiber.Ctx) error {
		// Stacked middlewares share one exchange, so that an outer one never restores what an inner one removed.
		if x, ok := c.Locals(exchangeKey{}).(*exchange); ok && x.c == c {
			return guard.Serve(x)
		}
		x := exchanges.Get().(*exchange)
		x.c = c
		c.Locals(exchangeKey{}, x)
		err := guard.Serve(x)
		c.Locals(exchangeKey{}, nil)
		clear(x.headers)
		x.c, x.headers = nil, x.headers[:0]
		exchanges.Put(x)
		return err
	}
}

// Usage returns a handler that shows callers their own standing under the rules, as JSON, and spends none of it.
func Usage(g *gate.Gate, rules ...gate.Rule) fiber.Handler {
	guard := g.Guard(rules...)
	return func(c *fiber.Ctx) error { return guard.ServeUsage(&exchange{source: source{c}}) }
}

type exchangeKey struct{}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

type exchange struct {
	source
	headers []header // what is on the response, to put back if fasthttp resets it
}

type header struct {
	name   string
	values []string
}

func (*exchange) Keep(s string) string { return strings.Clone(s) }

func (x *exchange) SetContext(ctx context.Context) { x.c.SetUserContext(ctx) }

func (x *exchange) SetHeader(name string, values []string) {
	x.headers = slices.DeleteFunc(x.headers, func(h header) bool { return h.name == name })
	if len(values) > 0 {
		x.headers = append(x.headers, header{name, values})
	}
	x.write(name, values)
}

func (x *exchange) write(name string, values []string) {
	response := &x.c.Response().Header
	if len(values) == 1 {
		response.SetCanonical([]byte(name), []byte(values[0]))
		return
	}
	response.Del(name)
	for _, value := range values {
		response.Add(name, value)
	}
}

func (x *exchange) Next() error {
	err := x.c.Next()
	// fasthttp's Error and NotModified, which serving a file can call, drop every header.
	if len(x.headers) > 0 && x.c.Response().Header.Peek(x.headers[0].name) == nil {
		for _, h := range x.headers {
			x.write(h.name, h.values)
		}
	}
	return err
}

func (x *exchange) Respond(status int, body []byte) error {
	x.c.Status(status).Response().SetBody(body) // a copy: Send would let later middleware write into body
	return nil
}
