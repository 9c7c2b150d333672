// This program limits an Echo server by IP, by route and by user.
// It counts in the process, or in Redis if REDIS_URL is set.
//
//	go run ./examples/echo
//	curl -i -H 'Authorization: Bearer demo' localhost:8080/api/me
package main

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/echomw"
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

	e := echo.New()
	e.Use(echomw.New(g, perIP))
	e.POST("/login", signIn, echomw.New(g, login))
	api := e.Group("/api", auth, echomw.New(g, perUser))
	api.GET("/me", me)
	log.Fatal(e.Start("localhost:8080"))
}

func signIn(c echo.Context) error { return c.NoContent(http.StatusNoContent) }

func me(c echo.Context) error {
	d, _ := gate.From(c.Request().Context()).Rule("user")
	return c.String(http.StatusOK, fmt.Sprintf("%d requests left\n", d.Remaining))
}

// auth stands in for your own.
func auth(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		if c.Request().Header.Get("Authorization") != "Bearer demo" {
			return echo.ErrUnauthorized
		}
		c.Set("userID", "alice")
		return next(c)
	}
}
