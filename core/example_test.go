package core_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/headgate/headgate/core"
)

func Example() {
	limiter, err := core.New(core.Config{}) // set Redis to share the counters
	if err != nil {
		log.Fatal(err)
	}
	defer limiter.Close()

	check := core.Check{Name: "mail", Key: "alice", Limit: core.FixedWindow(2, time.Hour)}
	for range 3 {
		d, _ := limiter.Allow(context.Background(), check)
		fmt.Println(d.Reason, d.Remaining, d.RetryAfter.Round(time.Minute))
	}
	// Output:
	// allowed 1 0s
	// allowed 0 0s
	// over_limit 0 1h0m0s
}

func ExampleLimiter_Allow_severalChecks() {
	limiter, _ := core.New(core.Config{})
	defer limiter.Close()

	var calls core.Decision
	d, _ := limiter.Allow(context.Background(),
		core.Check{Name: "calls", Key: "acme", Limit: core.TokenBucket(10, time.Second), Result: &calls},
		core.Check{Name: "bytes", Key: "acme", Limit: core.TokenBucket(1<<20, time.Second), Cost: 5 << 20},
	)
	fmt.Println(d.Name, d.Reason)
	fmt.Println(calls.Remaining, "calls left")
	// Output:
	// bytes too_costly
	// 10 calls left
}

func ExampleParseLimit() {
	fmt.Println(core.ParseLimit("10,000 requests a day"))
	fmt.Println(core.ParseLimit("10/sec, burst 50"))
	_, err := core.ParseLimit("1.000/min")
	fmt.Println(err)
	// Output:
	// 10000/day <nil>
	// 10/second token bucket burst 50 <nil>
	// limit "1.000/min": "1.000" is ambiguous: write a whole number, such as 1500 or 1,500
}
