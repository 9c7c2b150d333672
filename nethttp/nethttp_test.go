package nethttp_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/adapter/adaptertest"
	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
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

// behindTimeout stacks two middlewares with an http.TimeoutHandler between them, which gives the inner one a header map of its own.
func behindTimeout(outer, inner func(http.Handler) http.Handler) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h := outer(http.TimeoutHandler(inner(http.NotFoundHandler()), time.Minute, ""))
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	return w
}

func TestARuleThatIsStackedTwiceIsChargedOnce(t *testing.T) {
	g, rule := adaptertest.Roomy(t)
	limit := nethttp.New(g, rule)
	assert.Equal(t, "999999999999", behindTimeout(limit, limit).Header().Get("X-RateLimit-Remaining"))

	w := httptest.NewRecorder()
	limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		limit(http.NotFoundHandler()).ServeHTTP(w, r.Clone(r.Context()))
	})).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	assert.Equal(t, "999999999998", w.Header().Get("X-RateLimit-Remaining"))
}

func TestBehindATimeoutHandlerTheInnerMiddlewareStillDescribesTheLimits(t *testing.T) {
	g, roomy := adaptertest.Roomy(t)
	outer := nethttp.New(g, roomy)
	private := gate.Rule{Name: "login", Limit: core.FixedWindow(0, time.Hour), Private: true}
	w := behindTimeout(outer, nethttp.New(g, private))
	assert.Equal(t, http.StatusTooManyRequests, w.Code)
	assert.NotContains(t, w.Header(), "X-Ratelimit-Remaining")

	other, err := gate.New(gate.Config{
		Limiter: g.Limiter(),
		Headers: gate.IETFDraft10,
		Refusal: func(keyfunc.Request, core.Decision) gate.Response {
			return gate.Response{Header: http.Header{"X-RateLimit-Remaining": {"none"}}}
		},
	})
	require.NoError(t, err)
	w = behindTimeout(outer, nethttp.New(other, gate.Rule{Name: "tight", Limit: core.FixedWindow(2, time.Hour)}))
	assert.Contains(t, w.Header(), "Ratelimit")
	assert.NotContains(t, w.Header(), "X-Ratelimit-Remaining")

	w = behindTimeout(outer, nethttp.New(other, private))
	assert.Equal(t, "none", w.Header().Get("X-RateLimit-Remaining"))
	assert.NotContains(t, w.Header(), "X-Ratelimit-Limit")
}

func BenchmarkMiddleware(b *testing.B) {
	adaptertest.Benchmark(b, nethttp.New(adaptertest.Roomy(b))(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
}

func TestABatchCannotHideAFailedLoginBehindItsOwnStatus(t *testing.T) {
	g, _ := adaptertest.Roomy(t)
	limit := nethttp.New(g, gate.Rule{
		Name:    "login",
		Limit:   core.SlidingLog(3, time.Hour),
		CountIf: func(status int) bool { return status == http.StatusUnauthorized },
	})
	guesses := 0
	login := limit(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("password") != "right" {
			guesses++
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	// The sub-request shares its parent's headers, and its status does not become the batch's.
	batch := limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		login.ServeHTTP(httptest.NewRecorder(), r.WithContext(r.Context()))
	}))
	send := func(password string) int {
		w := httptest.NewRecorder()
		batch.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/?password="+password, nil))
		return w.Code
	}

	for range 10 {
		require.Equal(t, http.StatusOK, send("right"), "a good login is refunded")
	}
	for range 10 {
		send("wrong")
	}
	assert.Equal(t, 3, guesses)
}
