package nethttp_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/adapter/adaptertest"
	"github.com/headgate/headgate/nethttp"
)

func TestTheMiddlewareIsTransparent(t *testing.T) {
	w := httptest.NewRecorder()
	r := httptest.NewRequest(http.MethodPost, "/upload", strings.NewReader("--b--\r\n"))
	r.Header.Set("Content-Type", "multipart/form-data; boundary=b")
	mux := http.NewServeMux()
	mux.HandleFunc("POST /upload", func(inner http.ResponseWriter, r *http.Request) {
		assert.Same(t, w, inner.(interface{ Unwrap() http.ResponseWriter }).Unwrap(), "a ResponseController needs it")
		assert.NoError(t, r.ParseMultipartForm(0))
	})

	nethttp.New(adaptertest.Roomy(t))(mux).ServeHTTP(w, r)
	assert.NotNil(t, r.MultipartForm, "the server deletes temporary files through it")
	assert.Equal(t, "POST /upload", r.Pattern, "tracing names its spans by it")
}

func BenchmarkMiddleware(b *testing.B) {
	adaptertest.Benchmark(b, nethttp.New(adaptertest.Roomy(b))(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
}
