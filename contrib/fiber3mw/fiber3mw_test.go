package fiber3mw_test

import (
	"net"
	"testing"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/logger"
	"github.com/gofiber/fiber/v3/middleware/recover"

	"github.com/headgate/headgate/adapter/adaptertest"
	"github.com/headgate/headgate/adapter/adaptertest/fasttest"
	"github.com/headgate/headgate/contrib/fiber3mw"
)

func TestMiddleware(t *testing.T) {
	for name, config := range map[string]fiber.Config{
		"defaults":     {},
		"with options": {DisableHeaderNormalizing: true, UnescapePath: true, StreamRequestBody: true},
	} {
		t.Run(name, func(t *testing.T) {
			adaptertest.Run(t, func(t *testing.T, app adaptertest.App, listener net.Listener) {
				listen(t, build(config, app), listener)
			})
		})
	}
}

func listen(t *testing.T, app *fiber.App, listener net.Listener) {
	fasttest.Listen(t, listener, func(l net.Listener) error {
		return app.Listener(l, fiber.ListenConfig{DisableStartupMessage: true})
	})
}

func build(config fiber.Config, app adaptertest.App) *fiber.App {
	if app.MapError != nil {
		config.ErrorHandler = func(c fiber.Ctx, err error) error {
			if status := app.MapError(err); status != 0 {
				return c.SendStatus(status)
			}
			return fiber.DefaultErrorHandler(c, err)
		}
	}
	log := logger.New(logger.Config{Stream: app.Log, Format: "${path} ${status}\n", DisableColors: true})
	cors := func(c fiber.Ctx) error {
		c.Set(adaptertest.CORSHeader, "*")
		return c.Next()
	}
	auth := func(c fiber.Ctx) error {
		c.Locals(adaptertest.UserKey, c.Get(adaptertest.UserHeader))
		return c.Next()
	}
	handler := func(c fiber.Ctx) error {
		a := app.Handler(c, c.Query("do"))
		if a.Kind == adaptertest.Reroute {
			c.Path(a.Path)
			return c.RestartRouting()
		}
		return fasttest.Serve(c.RequestCtx(), a, fiber.NewError(a.Status))
	}

	router := fiber.New(config)
	router.Use(log, recover.New(), cors, fiber3mw.New(app.Gate, app.Router...))
	router.All("/open", handler)
	api := router.Group("/api", auth, fiber3mw.New(app.Gate, app.Group...))
	api.All("/list", handler)
	api.All("/usage", fiber3mw.Usage(app.Gate, app.Usage...))
	api.All("/items/:id", fiber3mw.New(app.Gate, app.Route...), handler)
	return router
}

func BenchmarkMiddleware(b *testing.B) {
	app := fiber.New()
	app.Get("/", fiber3mw.New(adaptertest.Roomy(b)), func(fiber.Ctx) error { return nil })
	fasttest.Benchmark(b, app.Handler())
}
