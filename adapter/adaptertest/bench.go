package adaptertest

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
)

// Roomy returns an in-process gate, and a rule that no test or benchmark can use up.
func Roomy(tb testing.TB) (*gate.Gate, gate.Rule) {
	g, err := gate.New(gate.Config{})
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, g.Limiter().Close()) })
	return g, gate.Rule{Name: "ip", Limit: core.FixedWindow(1_000_000_000_000, time.Hour)}
}

// Benchmark times GET / on a handler that is behind a [Roomy] rule, without a network.
func Benchmark(b *testing.B, handler http.Handler) {
	request := httptest.NewRequestWithContext(b.Context(), http.MethodGet, "/", nil)
	w := discard{}
	b.ReportAllocs()
	for b.Loop() {
		clear(w)
		handler.ServeHTTP(w, request)
	}
	require.NotEmpty(b, w.Header().Get("X-RateLimit-Remaining"))
	require.Empty(b, w.Header().Get("Retry-After"))
}

type discard http.Header

func (d discard) Header() http.Header       { return http.Header(d) }
func (discard) Write(p []byte) (int, error) { return len(p), nil }
func (discard) WriteHeader(int)             {}
