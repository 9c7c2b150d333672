package fiber3mw_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/adaptor"
	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/adapter/adaptertest"
	"github.com/headgate/headgate/adapter/adaptertest/fasttest"
	"github.com/headgate/headgate/contrib/fiber3mw"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/nethttp"
)

func TestFromWorksOnDerivedContextsAndInEarlierMiddleware(t *testing.T) {
	var derived, earlier *gate.Result
	app := fiber.New()
	app.Use(func(c fiber.Ctx) error {
		err := c.Next()
		earlier = gate.From(c)
		return err
	})
	app.Get("/", fiber3mw.New(adaptertest.Roomy(t)), func(c fiber.Ctx) error {
		derived = gate.From(context.WithoutCancel(c))
		return nil
	})

	app.Handler()(fasttest.NewRequest())
	assert.NotNil(t, derived)
	assert.Same(t, derived, earlier)
}

// Such a handler's context is Fiber's locals, and the adaptor adds its headers to those that are there.
func TestAnAdaptedHandlerWithItsOwnMiddlewareLeavesOneSetOfHeaders(t *testing.T) {
	g, rule := adaptertest.Roomy(t)
	app := fiber.New()
	app.Get("/", fiber3mw.New(g, rule), adaptor.HTTPHandler(nethttp.New(g, rule)(http.NotFoundHandler())))

	ctx := fasttest.NewRequest()
	app.Handler()(ctx)
	assert.Len(t, ctx.Response.Header.PeekAll("X-RateLimit-Limit"), 1)
}
