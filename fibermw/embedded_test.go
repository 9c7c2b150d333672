package fibermw_test

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/adaptor"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/adapter/adaptertest"
	"github.com/headgate/headgate/adapter/adaptertest/fasttest"
	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/fibermw"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
)

func TestBehindTheAdaptorARequestIsSettledWhenItsResponseEnds(t *testing.T) {
	g, counted := adaptertest.Roomy(t)
	var seen []int
	counted.CountIf = func(status int) bool {
		seen = append(seen, status)
		return false
	}
	slot := gate.Rule{Name: "slot", Key: keyfunc.Global(), Limit: core.InFlight(1)}
	slotsTaken := func() int64 {
		d, err := g.Limiter().Peek(t.Context(), slot.Check(""))
		assert.NoError(t, err)
		return d.Used
	}
	app := fiber.New()
	app.Use(func(c *fiber.Ctx) error {
		err := c.Next()
		if errors.Is(err, io.EOF) {
			return c.Status(fiber.StatusGone).SendString("mapped")
		}
		return err
	}, fibermw.New(g, counted), fibermw.New(g, slot))
	app.Get("/stream", func(c *fiber.Ctx) error {
		c.Context().SetBodyStreamWriter(func(w *bufio.Writer) {
			_, _ = w.WriteString("one")
			assert.NoError(t, w.Flush())
			assert.EqualValues(t, 1, slotsTaken(), "the stream is under way")
			_, _ = w.WriteString(" two")
		})
		return nil
	})
	app.Get("/mapped", func(*fiber.Ctx) error { return io.EOF })
	app.Get("/failed", func(*fiber.Ctx) error { return errors.New("failed") })

	for path, want := range map[string]struct {
		status int
		body   string
	}{"/stream": {200, "one two"}, "/mapped": {410, "mapped"}, "/failed": {500, "failed"}} {
		seen = nil
		w := httptest.NewRecorder()
		adaptor.FiberApp(app)(w, httptest.NewRequest(http.MethodGet, path, nil))
		require.Equal(t, want.status, w.Code, path)
		assert.Equal(t, want.body, w.Body.String())
		assert.NotEqual(t, "0", w.Header().Get("Content-Length"), path)
		assert.NotEmpty(t, w.Header().Get("X-RateLimit-Remaining"), path)
		assert.Equal(t, []int{want.status}, seen, path)
		assert.Zero(t, slotsTaken(), path)
	}
}

func TestEachSubRequestIsCharged(t *testing.T) {
	g, _ := adaptertest.Roomy(t)
	app := fiber.New()
	app.Use(func(c *fiber.Ctx) error {
		if parent, ok := c.Locals("parent").(*fiber.Ctx); ok {
			c.SetUserContext(parent.UserContext())
		}
		return c.Next()
	}, fibermw.New(g, gate.Rule{Name: "ip", Limit: core.FixedWindow(3, time.Hour)}))
	var statuses []int
	app.Get("/", func(c *fiber.Ctx) error {
		for i := 0; c.Locals("parent") == nil && i < 3; i++ {
			sub := fasttest.NewRequest()
			sub.SetUserValue("parent", c)
			app.Handler()(sub)
			statuses = append(statuses, sub.Response.StatusCode())
		}
		return nil
	})

	app.Handler()(fasttest.NewRequest())
	assert.Equal(t, []int{200, 200, 429}, statuses)
}
