// This program limits a Fiber app by IP, by route and by user.
// It counts in the process, or in Redis if REDIS_URL is set.
//
//	go run ./examples/fiber
//	curl -i -H 'Authorization: Bearer demo' localhost:8080/api/me
package main

import (
	"fmt"
	"log"
	"os"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/fibermw"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
)

var (
	perIP   = gate.Rule{Name: "ip", Limit: core.TokenBucket(100, time.Minute)}
	login   = gate.Rule{Name: "login", Limit: core.SlidingLog(5, time.Minute), OnFailure: core.FailClosed}
	perUser = gate.Rule{Name: "user", Key: keyfunc.User("userID"), Limit: core.SlidingWindow(20, time.Minute)}
)

func main() {
	var config core.Config
	if url := os.Getenv("REDIS_URL"); url != "" {
		options, err := redis.ParseURL(url)
		if err != nil {
			log.Fatal(err)
		}
		config.Redis = redis.NewClient(options)
	}
	limiter, err := core.New(config)
	if err != nil {
		log.Fatal(err)
	}
	g, err := gate.New(gate.Config{Limiter: limiter})
	if err != nil {
		log.Fatal(err)
	}

	app := fiber.New()
	app.Use(fibermw.New(g, perIP))
	app.Post("/login", fibermw.New(g, login), signIn)
	api := app.Group("/api", auth, fibermw.New(g, perUser))
	api.Get("/me", me)
	log.Fatal(app.Listen("localhost:8080"))
}

func signIn(c *fiber.Ctx) error { return c.SendStatus(fiber.StatusNoContent) }

func me(c *fiber.Ctx) error {
	d, _ := gate.From(c.UserContext()).Rule("user")
	return c.SendString(fmt.Sprintf("%d requests left\n", d.Remaining))
}

// auth stands in for your own.
func auth(c *fiber.Ctx) error {
	if c.Get("Authorization") != "Bearer demo" {
		return fiber.ErrUnauthorized
	}
	c.Locals("userID", "alice")
	return c.Next()
}
