package otelmetrics_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/headgate/headgate/contrib/otelmetrics"
	"github.com/headgate/headgate/core"
)

func ExampleNew() {
	m, err := otelmetrics.New(otel.GetMeterProvider())
	if err != nil {
		log.Fatal(err)
	}
	limiter, err := core.New(core.Config{Hooks: []core.Hooks{m}})
	if err != nil {
		log.Fatal(err)
	}
	defer limiter.Close()

	// This adds 1 to headgate.decisions, for the rule "email" and the outcome "allowed".
	d, err := limiter.Allow(context.Background(), core.Check{Name: "email", Key: "alice", Limit: core.TokenBucket(10, time.Hour)})
	fmt.Println(d.Allowed, err)
	// Output: true <nil>
}
