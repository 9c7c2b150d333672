package echomw_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/labstack/echo/v4"
	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/adapter/adaptertest"
	"github.com/headgate/headgate/echomw"
)

func TestAHandlersErrorReachesEchoWithTheHeaders(t *testing.T) {
	e := echo.New()
	e.GET("/", func(echo.Context) error { return echo.ErrTeapot }, echomw.New(adaptertest.Roomy(t)))

	w := httptest.NewRecorder()
	e.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	assert.Equal(t, http.StatusTeapot, w.Code)
	assert.NotEmpty(t, w.Header().Get("X-RateLimit-Remaining"))
}

func BenchmarkMiddleware(b *testing.B) {
	e := echo.New()
	e.GET("/", func(echo.Context) error { return nil }, echomw.New(adaptertest.Roomy(b)))
	adaptertest.Benchmark(b, e)
}
