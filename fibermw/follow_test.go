package fibermw_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/adapter/adaptertest"
	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/fibermw"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
)

func serve(t *testing.T, app *fiber.App, r *http.Request) int {
	response, err := app.Test(r, -1)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	return response.StatusCode
}

func TestAnOuterMiddlewareStillGetsTheError(t *testing.T) {
	g, rule := adaptertest.Roomy(t)
	var seen []int
	rule.CountIf = func(status int) bool {
		seen = append(seen, status)
		return true
	}
	app := fiber.New()
	app.Use(func(c *fiber.Ctx) error {
		err := c.Next()
		if errors.Is(err, io.EOF) {
			return c.SendStatus(fiber.StatusGone)
		}
		return err
	})
	app.Get("/", fibermw.New(g, rule), func(*fiber.Ctx) error { return io.EOF })

	assert.Equal(t, fiber.StatusGone, serve(t, app, httptest.NewRequest(http.MethodGet, "/", nil)))
	assert.Equal(t, []int{fiber.StatusGone}, seen)
}

func TestAHijackThatNeverStartsFreesItsSlot(t *testing.T) {
	g, _ := adaptertest.Roomy(t)
	slot := gate.Rule{Name: "slot", Key: keyfunc.Global(), Limit: core.InFlight(1)}
	app := fiber.New()
	app.Get("/", fibermw.New(g, slot), func(c *fiber.Ctx) error {
		c.Context().Hijack(func(net.Conn) { t.Error("fasthttp skips the hijack of a connection that is to close") })
		return nil
	})
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("Connection", "close")
	require.Equal(t, fiber.StatusOK, serve(t, app, r))

	assert.Eventually(t, func() bool {
		runtime.GC()
		d, err := g.Limiter().Peek(t.Context(), slot.Check(""))
		return err == nil && d.Used == 0
	}, 30*time.Second, time.Millisecond)
}
