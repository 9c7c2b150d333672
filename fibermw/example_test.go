package fibermw_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/fibermw"
	"github.com/headgate/headgate/gate"
)

func ExampleNew() {
	g, err := gate.New(gate.Config{})
	if err != nil {
		log.Fatal(err)
	}
	login := gate.Rule{Name: "login", Limit: core.SlidingLog(2, time.Minute)}

	app := fiber.New()
	app.Post("/login", fibermw.New(g, login), func(c *fiber.Ctx) error { return c.SendStatus(http.StatusNoContent) })

	for range 3 {
		response, err := app.Test(httptest.NewRequest(http.MethodPost, "/login", nil), -1)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(response.StatusCode, response.Header.Get("X-RateLimit-Remaining"))
		_ = response.Body.Close()
	}
	// Output:
	// 204 1
	// 204 0
	// 429 0
}
