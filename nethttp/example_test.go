package nethttp_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/nethttp"
)

func ExampleNew() {
	g, err := gate.New(gate.Config{})
	if err != nil {
		log.Fatal(err)
	}
	login := gate.Rule{Name: "login", Limit: core.SlidingLog(2, time.Minute)}

	signIn := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	router := http.NewServeMux()
	router.Handle("POST /login", nethttp.New(g, login)(signIn))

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
