// Package prommetrics exports a limiter's decisions, latency, batch sizes and breakers to Prometheus.
// The file alerts.yaml in this module has alerting rules for them.
//
// No label grows with callers. The first 150 rule names get a label each, and the rest share "_other".
package prommetrics

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/headgate/headgate/adapter/metrickit"
	"github.com/headgate/headgate/core"
)

// New registers the metrics, and returns the hooks that feed them, for [core.Config].Hooks.
// A nil registerer means [prometheus.DefaultRegisterer].
//
// A registry takes the metrics once. Limiters can share the hooks, or each have a label of its own through
// [prometheus.WrapRegistererWith].
func New(registerer prometheus.Registerer) (core.Hooks, error) {
	if registerer == nil {
		registerer = prometheus.DefaultRegisterer
	}
	c := &collector{
		durations: newHistogram(duration, metrickit.DurationBounds(), float64(time.Second)),
		batches:   newHistogram(batchSize, metrickit.BatchSizeBounds(), 1),
	}
	if err := registerer.Register(c); err != nil {
		return core.Hooks{}, fmt.Errorf("headgate: registering the metrics: %w", err)
	}
	return core.Hooks{
		Decision: func(_ context.Context, e core.Event) {
			c.decisions.Add(&e)
			if metrickit.IsTimed(&e) {
				c.durations.observe(int64(e.Took))
			}
		},
		Health: c.breakers.Health,
		Batch:  func(calls int) { c.batches.observe(int64(calls)) },
	}, nil
}

var (
	decisions    = describe("decisions_total", metrickit.DecisionsHelp, "rule", "outcome", "degraded")
	duration     = describe("decision_duration_seconds", metrickit.DurationHelp)
	batchSize    = describe("batch_size", metrickit.BatchSizeHelp)
	breakerOpen  = describe("breaker_open", metrickit.BreakerOpenHelp, "node")
	breakersOpen = describe("breakers_open", metrickit.BreakersOpenHelp)
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("headgate_"+name, help, labels, nil)
}

// A collector builds its series when it is scraped, which keeps label lookups off the path of requests.
type collector struct {
	decisions          metrickit.Decisions
	durations, batches *histogram
	breakers           metrickit.Breakers
}

func (*collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{decisions, duration, batchSize, breakerOpen, breakersOpen} {
		out <- desc
	}
}

// Collect cannot panic, since metrickit's labels are valid UTF-8.
func (c *collector) Collect(out chan<- prometheus.Metric) {
	for s, n := range c.decisions.All() {
		out <- prometheus.MustNewConstMetric(decisions, prometheus.CounterValue, float64(n),
			s.Rule, s.Outcome, strconv.FormatBool(s.Degraded))
	}
	out <- c.durations.read()
	out <- c.batches.read()
	nodes, open := c.breakers.Read()
	for node, state := range nodes {
		out <- prometheus.MustNewConstMetric(breakerOpen, prometheus.GaugeValue, float64(state), node)
	}
	out <- prometheus.MustNewConstMetric(breakersOpen, prometheus.GaugeValue, float64(open))
}
