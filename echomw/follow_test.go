package echomw_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"
	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/adapter/adaptertest"
	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/echomw"
	"github.com/headgate/headgate/gate"
)

// failing returns a server whose handler returns a 404, under a slot and a rule that refunds every known status.
func failing(t *testing.T) *echo.Echo {
	g, _ := adaptertest.Roomy(t)
	e := echo.New()
	e.GET("/", func(echo.Context) error { return echo.ErrNotFound }, echomw.New(g,
		gate.Rule{Name: "slot", Limit: core.InFlight(1)},
		gate.Rule{Name: "counted", Limit: core.FixedWindow(2, time.Hour), CountIf: func(int) bool { return false }},
	))
	return e
}

func serve(t *testing.T, e *echo.Echo) int {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel() // as a server does
	w := httptest.NewRecorder()
	e.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil))
	return w.Code
}

func TestATimeoutMiddlewareDoesNotHideTheStatus(t *testing.T) {
	e := failing(t)
	e.Use(middleware.ContextTimeout(time.Minute))
	for range 5 {
		assert.Equal(t, http.StatusNotFound, serve(t, e))
	}
}

func TestAnErrorThatIsNeverAnsweredCountsAndFreesItsSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := failing(t)
		e.HTTPErrorHandler = func(error, echo.Context) {}
		for _, want := range []int{200, 200, 429} {
			assert.Equal(t, want, serve(t, e))
			time.Sleep(2 * time.Second)
		}
	})
}
