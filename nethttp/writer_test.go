package nethttp_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/adapter/adaptertest"
	"github.com/headgate/headgate/nethttp"
)

// watched returns h under a CountIf rule, and the statuses that the rule sees.
func watched(t *testing.T, h http.HandlerFunc) (http.Handler, <-chan int) {
	g, rule := adaptertest.Roomy(t)
	seen := make(chan int, 1)
	rule.CountIf = func(status int) bool {
		seen <- status
		return true
	}
	return nethttp.New(g, rule)(h), seen
}

func call(t *testing.T, server *httptest.Server) int {
	defer server.Close()
	response, err := server.Client().Get(server.URL)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	return response.StatusCode
}

// abilities returns those that a handler asks for to choose a protocol.
func abilities(w http.ResponseWriter) [2]bool {
	_, flushes := w.(http.Flusher)
	_, hijacks := w.(http.Hijacker)
	return [2]bool{flushes, hijacks}
}

func TestTheWriterKeepsItsAbilities(t *testing.T) {
	compare := http.HandlerFunc(func(outer http.ResponseWriter, r *http.Request) {
		h, seen := watched(t, func(w http.ResponseWriter, _ *http.Request) {
			assert.Equal(t, abilities(outer), abilities(w), r.Proto)
			assert.Implements(t, (*io.ReaderFrom)(nil), w)
			assert.Equal(t, http.NewResponseController(outer).SetWriteDeadline(time.Time{}), http.NewResponseController(w).SetWriteDeadline(time.Time{}))
		})
		h.ServeHTTP(outer, r)
		assert.Equal(t, http.StatusOK, <-seen)
	})
	call(t, httptest.NewServer(compare))

	http2 := httptest.NewUnstartedServer(compare)
	http2.EnableHTTP2 = true
	http2.StartTLS()
	call(t, http2)

	type bare struct{ http.ResponseWriter }
	compare(bare{httptest.NewRecorder()}, httptest.NewRequest(http.MethodGet, "/", nil))
}

func TestAReverseProxyLeavesOneSetOfHeadersAndShowsItsTrailers(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusEarlyHints) // the proxy clears every header after passing this on
		w.Header().Set("X-RateLimit-Limit", "5000")
		assert.NoError(t, http.NewResponseController(w).Flush())
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "16")
	}))
	defer upstream.Close()
	target, err := url.Parse(upstream.URL)
	require.NoError(t, err)
	h, seen := watched(t, httputil.NewSingleHostReverseProxy(target).ServeHTTP)
	server := httptest.NewServer(h)
	defer server.Close()

	response, err := server.Client().Get(server.URL)
	require.NoError(t, err)
	defer func() { assert.NoError(t, response.Body.Close()) }()
	assert.Equal(t, []string{"1000000000000"}, response.Header.Values("X-RateLimit-Limit"))
	assert.Len(t, response.Header.Values("X-RateLimit-Remaining"), 1)
	assert.Equal(t, http.StatusUnauthorized, <-seen)
}

func TestCountIfSeesTheStatusThatWasSent(t *testing.T) {
	for name, first := range map[string]func(http.ResponseWriter){
		"early hints":   func(w http.ResponseWriter) { w.WriteHeader(http.StatusEarlyHints) },
		"a status":      func(w http.ResponseWriter) { w.WriteHeader(http.StatusCreated) },
		"a string":      func(w http.ResponseWriter) { _, _ = io.WriteString(w, "x") },
		"a flush":       func(w http.ResponseWriter) { _ = http.NewResponseController(w).Flush() },
		"a failed copy": func(w http.ResponseWriter) { _, _ = io.Copy(w, iotest.ErrReader(io.ErrUnexpectedEOF)) },
	} {
		h, seen := watched(t, func(w http.ResponseWriter, _ *http.Request) {
			first(w)
			w.WriteHeader(http.StatusBadGateway)
		})
		assert.Equal(t, call(t, httptest.NewServer(h)), <-seen, name)
	}
}
