// Package otelmetrics exports a limiter's decisions, latency, batch sizes and breakers to OpenTelemetry.
//
// No attribute grows with callers. The first 150 rule names get a value each, and the rest share "_other".
package otelmetrics

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/headgate/headgate/adapter/metrickit"
	"github.com/headgate/headgate/core"
)

const scope = "github.com/headgate/headgate/contrib/otelmetrics"

const (
	ruleKey     attribute.Key = "headgate.rule.name"
	outcomeKey  attribute.Key = "headgate.decision.outcome"
	degradedKey attribute.Key = "headgate.decision.degraded"
	nodeKey     attribute.Key = "headgate.node.address"
)

// An Option changes a default of [New].
type Option func(*config)

type config struct{ sampleOneIn int }

// WithDurationSampling records the duration of one call in n, at random, to save the cost of recording the rest.
// Quantiles and the mean stay unbiased, but the histogram's count and sum are about 1/n of the truth. The default is 1.
func WithDurationSampling(n int) Option {
	return func(c *config) { c.sampleOneIn = n }
}

func (c *config) shouldSample() bool { return c.sampleOneIn == 1 || rand.IntN(c.sampleOneIn) == 0 }

// New creates the instruments, and returns the hooks that feed them, for [core.Config].Hooks.
// A nil provider means the global one. Call it once for a provider: limiters can share the hooks.
func New(provider metric.MeterProvider, options ...Option) (core.Hooks, error) {
	cfg := config{sampleOneIn: 1}
	for _, option := range options {
		option(&cfg)
	}
	if cfg.sampleOneIn < 1 {
		return core.Hooks{}, fmt.Errorf("headgate: the sampling is one call in %d, and that number must be at least 1", cfg.sampleOneIn)
	}
	if provider == nil {
		provider = otel.GetMeterProvider()
	}
	meter, o := provider.Meter(scope), new(observer)
	duration, durationErr := meter.Float64Histogram("headgate.decision.duration", metric.WithUnit("s"),
		metric.WithDescription(metrickit.DurationHelp),
		metric.WithExplicitBucketBoundaries(metrickit.DurationBounds()...))
	batchSize, batchErr := meter.Int64Histogram("headgate.batch.size", metric.WithUnit("{call}"),
		metric.WithDescription(metrickit.BatchSizeHelp), metric.WithExplicitBucketBoundaries(metrickit.BatchSizeBounds()...))
	if err := errors.Join(durationErr, batchErr, o.register(meter)); err != nil {
		return core.Hooks{}, fmt.Errorf("headgate: creating the metrics: %w", err)
	}
	return core.Hooks{
		Decision: func(ctx context.Context, e core.Event) {
			o.decisions.Add(&e)
			if metrickit.IsTimed(&e) && cfg.shouldSample() {
				duration.Record(ctx, e.Took.Seconds())
			}
		},
		Health: o.breakers.Health,
		Batch:  func(calls int) { batchSize.Record(context.Background(), int64(calls)) },
	}, nil
}

// An observer builds its series at collection, which keeps attribute lookups off the path of requests.
type observer struct {
	decisions metrickit.Decisions
	breakers  metrickit.Breakers
}

func (o *observer) register(meter metric.Meter) error {
	decisions, decisionsErr := meter.Int64ObservableCounter("headgate.decisions",
		metric.WithUnit("{decision}"), metric.WithDescription(metrickit.DecisionsHelp))
	breakerOpen, breakerErr := meter.Int64ObservableGauge("headgate.breaker.open",
		metric.WithDescription(metrickit.BreakerOpenHelp))
	breakersOpen, breakersErr := meter.Int64ObservableGauge("headgate.breakers.open",
		metric.WithUnit("{node}"), metric.WithDescription(metrickit.BreakersOpenHelp))
	if err := errors.Join(decisionsErr, breakerErr, breakersErr); err != nil {
		return err
	}
	_, err := meter.RegisterCallback(func(_ context.Context, out metric.Observer) error {
		for s, n := range o.decisions.All() {
			out.ObserveInt64(decisions, n, metric.WithAttributes(ruleKey.String(s.Rule),
				outcomeKey.String(s.Outcome), degradedKey.Bool(s.Degraded)))
		}
		nodes, open := o.breakers.Read()
		for node, state := range nodes {
			out.ObserveInt64(breakerOpen, int64(state), metric.WithAttributes(nodeKey.String(node)))
		}
		out.ObserveInt64(breakersOpen, int64(open))
		return nil
	}, decisions, breakerOpen, breakersOpen)
	return err
}
