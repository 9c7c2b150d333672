package main

import (
	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/headgate/headgate/contrib/otelmetrics"
	"github.com/headgate/headgate/contrib/prommetrics"
	"github.com/headgate/headgate/core"
)

// metered are Headgate with each kind of metrics. Their rival is Headgate without.
func metered() []contender {
	return []contender{
		headgate("no-metrics", core.TokenBucket).as(rival),
		withHooks("prommetrics", func() (core.Hooks, error) { return prommetrics.New(prometheus.NewRegistry()) }),
		withHooks("otelmetrics", func() (core.Hooks, error) {
			// Without a reader, the SDK would record nothing.
			return otelmetrics.New(metric.NewMeterProvider(metric.WithReader(metric.NewManualReader())))
		}),
	}
}

func withHooks(name string, newHooks func() (core.Hooks, error)) contender {
	return contender{name: "headgate/" + name, open: func(s setup) decider {
		hooks, err := newHooks()
		s.check(err)
		return allow(s.limiter(core.Config{Hooks: []core.Hooks{hooks}}), core.TokenBucket(s.limit, period))
	}}
}
