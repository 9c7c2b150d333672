package echo5mw_test

import (
	"log"
	"net/http"
	"time"

	"github.com/labstack/echo/v5"
	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/contrib/echo5mw"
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

	e := echo.New()
	e.Use(echo5mw.New(g, perIP))
	e.POST("/login", func(c *echo.Context) error { return c.NoContent(http.StatusNoContent) }, echo5mw.New(g, login))
	e.GET("/usage", echo5mw.Usage(g, perIP, login))
	log.Print(e.Start("localhost:8080"))
}
