package rulesfile_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/internal/testsupport/redistest"
	"github.com/headgate/headgate/keyfunc"
	"github.com/headgate/headgate/nethttp"
	"github.com/headgate/headgate/rulesfile"
)

const anyone = "203.0.113.7"

var (
	quiet = slog.New(slog.DiscardHandler)
	ok    = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
)

func write(t testing.TB, path, text string) string {
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func save(t testing.TB, text string) string {
	return write(t, filepath.Join(t.TempDir(), "limits.yaml"), text)
}

// oneRule is a file whose rule "r" has these lines, from line 3 on.
func oneRule(lines ...string) string {
	text := "rules:\n  r:\n"
	for _, line := range lines {
		text += "    " + line + "\n"
	}
	return text
}

func readRule(t *testing.T, lines ...string) *rulesfile.Rule {
	set, err := rulesfile.Read(save(t, oneRule(lines...)))
	require.NoError(t, err)
	return set.Rules()[0]
}

func open(t testing.TB, path string, config rulesfile.Config) *rulesfile.File {
	if config.Logger == nil {
		config.Logger = quiet
	}
	file, err := rulesfile.Open(path, config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, file.Close()) })
	return file
}

func planHeader(r keyfunc.Request) (string, error) { return r.Header("Plan"), nil }

func newGate(t testing.TB, store core.Config, config gate.Config) *gate.Gate {
	store.Logger = quiet
	limiter, err := core.New(store)
	require.NoError(t, err)
	t.Cleanup(func() { limiter.Close() })
	config.Limiter = limiter
	g, err := gate.New(config)
	require.NoError(t, err)
	return g
}

func serve(t testing.TB, rules ...gate.Rule) http.Handler {
	return nethttp.New(newGate(t, core.Config{}, gate.Config{}), rules...)(ok)
}

func onBothStores(t *testing.T, test func(*testing.T, core.Config)) {
	t.Run("memory", func(t *testing.T) { test(t, core.Config{}) })
	t.Run("redis", func(t *testing.T) {
		test(t, core.Config{Redis: redistest.Start(t).Client(), Timeout: 30 * time.Second})
	})
}

// get calls h in this process as the peer, with headers as names and values.
func get(h http.Handler, peer string, headers ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
	r.RemoteAddr = peer
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	h.ServeHTTP(w, r)
	return w
}

func limitOf(w *httptest.ResponseRecorder) string { return w.Header().Get("X-RateLimit-Limit") }
