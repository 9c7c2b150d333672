package outbound_test

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/outbound"
)

func ExampleTransport() {
	vendor := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "120")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer vendor.Close()

	limiter, err := core.New(core.Config{}) // With Redis, the whole fleet shares the limits and the pause.
	if err != nil {
		log.Print(err)
		return
	}
	defer limiter.Close()
	client := &http.Client{Timeout: 30 * time.Second, Transport: &outbound.Transport{
		Limiter: limiter,
		Checks: func(r *http.Request) []core.Check {
			return []core.Check{
				{Name: "vendor-rate", Key: r.URL.Host, Limit: core.TokenBucket(10, time.Second)},
				{Name: "vendor-slots", Key: r.URL.Host, Limit: core.InFlight(4)},
			}
		},
	}}

	for range 2 {
		resp, err := client.Get(vendor.URL)
		switch {
		case errors.Is(err, core.ErrWaitTooLong):
			fmt.Println("not sent: the pause outlasts the timeout")
		case err != nil:
			fmt.Println(err)
		default:
			fmt.Println(resp.Status)
			_ = resp.Body.Close()
		}
	}
	// Output:
	// 429 Too Many Requests
	// not sent: the pause outlasts the timeout
}
