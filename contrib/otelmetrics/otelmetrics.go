// Package otelmetrics exports a limiter's decisions, latency, batch sizes and breakers to OpenTelemetry.
//
// No attribute grows with callers. The first 150 rule names get a value each, and the rest share "_other".
//
// Counts are exact, but latency is sampled: one call in 16, at random. OpenTelemetry has no histogram that is
// read at collection, and recording every call would be a large part of what a decision costs. Quantiles and the
// mean are unbiased; the histogram's count and sum are about a sixteenth of the truth.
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

const (
	scope    = "github.com/headgate/headgate/contrib/otelmetrics"
	sampling = 16
)

// New creates the instruments, and returns the hooks that feed them, for [core.Config].Hooks.
// A nil provider means the global one. Call it once for a provider: limiters can share the hooks.
func New(provider metric.MeterProvider) (core.Hooks, error) {
	if provider == nil {
		provider = otel.GetMeterProvider()
	}
	meter, o := provider.Meter(scope), new(observer)
	duration, durationErr := meter.Float64Histogram("headgate.decision.duration", metric.WithUnit("s"),
		metric.WithDescription(fmt.Sprintf("%s One call in %d is recorded.", metrickit.DurationHelp, sampling)),
		metric.WithExplicitBucketBoundaries(metrickit.NewDurations().Bounds()...))
	batchSize, batchErr := meter.Int64Histogram("headgate.batch.size", metric.WithUnit("{call}"),
		metric.WithDescription(metrickit.BatchSizeHelp), metric.WithExplicitBucketBoundaries(metrickit.NewBatchSizes().Bounds()...))
	if err := errors.Join(durationErr, batchErr, o.register(meter)); err != nil {
		return core.Hooks{}, fmt.Errorf("headgate: creating the metrics: %w", err)
	}
	return core.Hooks{
		Decision: func(ctx context.Context, e core.Event) {
			o.decisions.Add(&e)
			if rand.Uint32()%sampling == 0 {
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
			out.ObserveInt64(decisions, n, metric.WithAttributes(attribute.String("rule", s.Rule),
				attribute.String("outcome", s.Outcome), attribute.Bool("degraded", s.Degraded)))
		}
		nodes, open := o.breakers.Read()
		for node, state := range nodes {
			out.ObserveInt64(breakerOpen, int64(state), metric.WithAttributes(attribute.String("node", node)))
		}
		out.ObserveInt64(breakersOpen, int64(open))
		return nil
	}, decisions, breakerOpen, breakersOpen)
	return err
}
