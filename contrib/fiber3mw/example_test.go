package fiber3mw_test

import (
	"log"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/contrib/fiber3mw"
	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
)

// A server with a limit for each address, a tighter one on its login, and a route that shows callers their usage.
func Example() {
	limiter, err := core.New(core.Config{Redis: redis.NewClient(&redis.Options{Addr: "localhost:6379"})})
	if err != nil {
		log.Fatal(err)
	}
	g, err := gate.New(gate.Config{Limiter: limiter})
	if err != nil {
		log.Fatal(err)
	}
	defer limiter.Close()
	perIP := gate.Rule{Name: "ip", Limit: core.TokenBucket(100, time.Minute)}
	login := gate.Rule{Name: "login", Limit: core.SlidingLog(5, time.Minute), OnFailure: core.FailClosed}

	app := fiber.New()
	app.Use(fiber3mw.New(g, perIP))
	app.Post("/login", fiber3mw.New(g, login), func(c fiber.Ctx) error { return c.SendStatus(fiber.StatusNoContent) })
	app.Get("/usage", fiber3mw.Usage(g, perIP, login))
	log.Print(app.Listen("localhost:8080"))
}
