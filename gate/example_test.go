package gate_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
	"github.com/headgate/headgate/nethttp"
)

func ExampleFrom() {
	g, err := gate.New(gate.Config{})
	if err != nil {
		log.Fatal(err)
	}
	limit := nethttp.New(g,
		gate.Rule{Name: "burst", Limit: core.TokenBucket(10, time.Second)},
		gate.Rule{Name: "daily", Limit: core.FixedWindow(1000, 24*time.Hour)},
	)
	handler := limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if daily, ok := gate.From(r.Context()).Rule("daily"); ok {
			fmt.Println(daily.Remaining, "left today")
		}
	}))
	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
	// Output: 999 left today
}

func ExampleResponse() {
	g, err := gate.New(gate.Config{Refusal: func(_ keyfunc.Request, d core.Decision) gate.Response {
		return gate.Response{Body: []byte("over the limit: " + d.Name)}
	}})
	if err != nil {
		log.Fatal(err)
	}
	handler := nethttp.New(g, gate.Rule{Name: "search", Limit: core.FixedWindow(1, time.Minute)})(http.NotFoundHandler())

	var w *httptest.ResponseRecorder
	for range 2 {
		w = httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	}
	fmt.Println(w.Code, w.Body)
	// Output: 429 over the limit: search
}

func ExampleRule_Check() {
	g, err := gate.New(gate.Config{})
	if err != nil {
		log.Fatal(err)
	}
	rule := gate.Rule{Name: "api", Key: keyfunc.APIKey("X-API-Key"), Limit: core.FixedWindow(100, time.Hour)}

	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("X-API-Key", "s3cret")
	nethttp.New(g, rule)(http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), r)

	d, err := g.Limiter().Peek(context.Background(), rule.Check("s3cret"))
	fmt.Println(d.Remaining, err)
	// Output: 99 <nil>
}
