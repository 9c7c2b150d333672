package ginmw_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/ginmw"
)

func ExampleNew() {
	g, err := gate.New(gate.Config{})
	if err != nil {
		log.Fatal(err)
	}
	login := gate.Rule{Name: "login", Limit: core.SlidingLog(2, time.Minute)}

	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.POST("/login", ginmw.New(g, login), func(c *gin.Context) { c.Status(http.StatusNoContent) })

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
