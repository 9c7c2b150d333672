package prommetrics_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/adapter/metrickit/metrictest"
	"github.com/headgate/headgate/contrib/prommetrics"
	"github.com/headgate/headgate/core"
)

func register(tb testing.TB) (core.Hooks, *prometheus.Registry) {
	registry := prometheus.NewPedanticRegistry()
	hooks, err := prommetrics.New(registry)
	require.NoError(tb, err)
	return hooks, registry
}

func TestMetrics(t *testing.T) {
	metrictest.Run(t, func(t *testing.T) (core.Hooks, func() metrictest.Values) {
		hooks, registry := register(t)
		return hooks, func() metrictest.Values { return scrape(t, registry) }
	})
}

func scrape(t *testing.T, registry *prometheus.Registry) metrictest.Values {
	families, err := registry.Gather()
	assert.NoError(t, err)
	values := metrictest.Values{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			key := family.GetName()
			for _, label := range m.GetLabel() {
				key += " " + label.GetValue()
			}
			if h := m.GetHistogram(); h != nil {
				values[key+"_count"], values[key+"_sum"] = float64(h.GetSampleCount()), h.GetSampleSum()
			} else {
				values[key] = m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
	}
	return values
}

func TestTwoLimitersInOneRegistryNeedALabel(t *testing.T) {
	_, registry := register(t)
	_, err := prommetrics.New(registry)
	require.ErrorAs(t, err, new(prometheus.AlreadyRegisteredError))

	registry = prometheus.NewPedanticRegistry()
	for _, name := range []string{"api", "jobs"} {
		_, err := prommetrics.New(prometheus.WrapRegistererWith(prometheus.Labels{"limiter": name}, registry))
		require.NoError(t, err)
		assert.Contains(t, scrape(t, registry), "headgate_breakers_open "+name)
	}
}

func TestABucketIncludesItsBound(t *testing.T) {
	hooks, registry := register(t)
	for _, took := range []time.Duration{time.Millisecond, time.Millisecond + 1, time.Minute} {
		hooks.Decision(t.Context(), core.Event{Took: took})
	}
	w := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, line := range []string{
		`bucket{le="0.0005"} 0`, `bucket{le="0.001"} 1`, `bucket{le="0.0025"} 2`, `bucket{le="1"} 2`, `count 3`, `sum 60.002000001`,
	} {
		assert.Contains(t, w.Body.String(), "headgate_decision_duration_seconds_"+line+"\n")
	}
}

func BenchmarkDecision(b *testing.B) {
	hooks, _ := register(b)
	metrictest.Benchmark(b, hooks)
}
