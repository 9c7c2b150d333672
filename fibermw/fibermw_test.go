package fibermw_test

import (
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/adapter/adaptertest"
	"github.com/headgate/headgate/adapter/adaptertest/fasttest"
	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/fibermw"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
)

func TestHeadersSurviveTheHandler(t *testing.T) {
	for status, handler := range map[int]fiber.Handler{
		fiber.StatusTeapot: func(*fiber.Ctx) error { return fiber.ErrTeapot },
		fiber.StatusGone: func(c *fiber.Ctx) error {
			c.Context().Error("gone", fiber.StatusGone)
			return nil
		},
		fiber.StatusNotModified: func(c *fiber.Ctx) error {
			c.Context().NotModified()
			return nil
		},
	} {
		g, roomy := adaptertest.Roomy(t)
		app := fiber.New()
		app.Get("/", fibermw.New(g, roomy), fibermw.New(g, gate.Rule{Name: "tight", Limit: core.FixedWindow(3, time.Hour)}), handler)

		ctx := fasttest.NewRequest()
		app.Handler()(ctx)
		assert.Equal(t, status, ctx.Response.StatusCode())
		assert.Equal(t, [][]byte{[]byte("2")}, ctx.Response.Header.PeekAll("X-RateLimit-Remaining"))
	}
}

func TestAKeyFromFibersBufferIsCopied(t *testing.T) {
	g, rule := adaptertest.Roomy(t)
	rule.Key = func(r keyfunc.Request) string { return r.Native().(*fiber.Ctx).Get("X-User") }
	app := fiber.New()
	app.Get("/", func(c *fiber.Ctx) error {
		// Cost runs after Key and before the store, so this stands for fasthttp reusing the buffer.
		rule.Cost = func(keyfunc.Request) int64 { return int64(copy(c.Request().Header.Peek("X-User"), "bobby")) }
		return fibermw.New(g, rule)(c)
	})

	ctx := fasttest.NewRequest()
	ctx.Request.Header.Set("X-User", "alice")
	app.Handler()(ctx)
	d, err := g.Limiter().Peek(t.Context(), rule.Check("alice"))
	assert.NoError(t, err)
	assert.EqualValues(t, 5, d.Limit-d.Remaining)
}

func BenchmarkMiddleware(b *testing.B) {
	app := fiber.New()
	app.Get("/", fibermw.New(adaptertest.Roomy(b)), func(*fiber.Ctx) error { return nil })
	fasttest.Benchmark(b, app.Handler())
}
