package main

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/headgate/headgate/contrib/otelmetrics"
	"github.com/headgate/headgate/contrib/prommetrics"
	"github.com/headgate/headgate/core"
)

// metered are Headgate with each kind of metrics. Their rival is Headgate without.
func metered() []contender {
	baseline := headgate("no-metrics", core.TokenBucket)
	baseline.rival = true
	return []contender{
		baseline,
		withHooks("prommetrics", func() (core.Hooks, error) { return prommetrics.New(prometheus.NewRegistry()) }),
		withHooks("otelmetrics", func() (core.Hooks, error) {
			// Without a reader, the SDK would record nothing.
			return otelmetrics.New(metric.NewMeterProvider(metric.WithReader(metric.NewManualReader())))
		}),
	}
}

func withHooks(name string, newHooks func() (core.Hooks, error)) contender {
	open := func(sc *scope, rdb redis.UniversalClient, n int64) (decider, error) {
		hooks, err := newHooks()
		if err != nil {
			return nil, err
		}
		return openHeadgate(sc, core.Config{Redis: rdb, Hooks: []core.Hooks{hooks}}, core.TokenBucket(n, period))
	}
	return contender{name: "headgate/" + name, open: open}
}
