package echomw_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/echomw"
	"github.com/headgate/headgate/gate"
)

func ExampleNew() {
	g, err := gate.New(gate.Config{})
	if err != nil {
		log.Fatal(err)
	}
	login := gate.Rule{Name: "login", Limit: core.SlidingLog(2, time.Minute)}

	router := echo.New()
	router.POST("/login", func(c echo.Context) error { return c.NoContent(http.StatusNoContent) }, echomw.New(g, login))

	for range 3 {
		w := httptest.NewRecorder()
		router.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/login", nil))
		fmt.Println(w.Code, w.Header().Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 204 1
	// 204 0
	// 429 0
}
