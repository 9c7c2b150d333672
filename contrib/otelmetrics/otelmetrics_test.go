package otelmetrics_test

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/headgate/headgate/adapter/metrickit/metrictest"
	"github.com/headgate/headgate/contrib/otelmetrics"
	"github.com/headgate/headgate/core"
)

func register(tb testing.TB, options ...otelmetrics.Option) (core.Hooks, metric.Reader) {
	reader := metric.NewManualReader()
	hooks, err := otelmetrics.New(metric.NewMeterProvider(metric.WithReader(reader)), options...)
	require.NoError(tb, err)
	return hooks, reader
}

func TestMetrics(t *testing.T) {
	metrictest.Run(t, func(t *testing.T) (core.Hooks, func() metrictest.Values) {
		hooks, reader := register(t)
		return hooks, func() metrictest.Values { return collect(t, reader) }
	})
}

func TestSamplingThinsOnlyTheDurations(t *testing.T) {
	const samples, oneIn = 2000, 16
	hooks, reader := register(t, otelmetrics.WithDurationSampling(oneIn))
	for range samples * oneIn {
		hooks.Decision(t.Context(), core.Event{Results: []core.Decision{{Name: "ip"}}})
	}
	values := collect(t, reader)
	assert.InEpsilon(t, samples, values["headgate_decision_duration_seconds_count"], 0.2) // nine standard deviations
	assert.EqualValues(t, samples*oneIn, values["headgate_decisions_total false allowed ip"])
}

func TestSamplingBelowOneIsAnError(t *testing.T) {
	for _, n := range []int{0, -1} {
		_, err := otelmetrics.New(nil, otelmetrics.WithDurationSampling(n))
		assert.ErrorContains(t, err, "at least 1")
	}
}

func TestAttributesHaveANamespace(t *testing.T) {
	hooks, reader := register(t)
	hooks.Decision(t.Context(), core.Event{Results: []core.Decision{{Name: "ip"}}})
	hooks.Health("localhost:6379", io.EOF)
	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected))

	var keys []attribute.Key
	for _, m := range collected.ScopeMetrics[0].Metrics {
		var attributes attribute.Set
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			attributes = data.DataPoints[0].Attributes
		case metricdata.Gauge[int64]:
			attributes = data.DataPoints[0].Attributes
		}
		for _, attr := range attributes.ToSlice() {
			keys = append(keys, attr.Key)
		}
	}
	assert.ElementsMatch(t, []attribute.Key{
		"headgate.rule.name", "headgate.decision.outcome", "headgate.decision.degraded", "headgate.node.address",
	}, keys)
}

// collect names each metric as a Prometheus exporter would.
func collect(t *testing.T, reader metric.Reader) metrictest.Values {
	var collected metricdata.ResourceMetrics
	assert.NoError(t, reader.Collect(t.Context(), &collected))
	values := metrictest.Values{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		name := strings.ReplaceAll(m.Name, ".", "_")
		if m.Unit == "s" {
			name += "_seconds"
		}
		switch data := m.Data.(type) {
		case metricdata.Sum[int64]:
			addPoints(values, name+"_total", data.DataPoints)
		case metricdata.Gauge[int64]:
			addPoints(values, name, data.DataPoints)
		case metricdata.Histogram[int64]:
			addHistogram(values, name, data.DataPoints[0])
		case metricdata.Histogram[float64]:
			addHistogram(values, name, data.DataPoints[0])
		}
	}
	return values
}

func addPoints(values metrictest.Values, name string, points []metricdata.DataPoint[int64]) {
	for _, point := range points {
		key := name
		for _, attr := range point.Attributes.ToSlice() {
			key += " " + attr.Value.String()
		}
		values[key] = float64(point.Value)
	}
}

func addHistogram[N int64 | float64](values metrictest.Values, name string, point metricdata.HistogramDataPoint[N]) {
	values[name+"_count"], values[name+"_sum"] = float64(point.Count), float64(point.Sum)
}

func BenchmarkDecision(b *testing.B) {
	hooks, _ := register(b)
	metrictest.Benchmark(b, hooks)
}
