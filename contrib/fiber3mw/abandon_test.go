package fiber3mw_test

import (
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/gofiber/fiber/v3"
	"github.com/gofiber/fiber/v3/middleware/sse"
	"github.com/gofiber/fiber/v3/middleware/timeout"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/adapter/adaptertest"
	"github.com/headgate/headgate/contrib/fiber3mw"
	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
)

const patience = 30 * time.Second

// A watcher is a middleware that holds a slot, and tells the status that it settles with.
type watcher struct {
	middleware fiber.Handler
	status     chan int
	holds      func() bool
}

func watch(t *testing.T) watcher {
	g, counted := adaptertest.Roomy(t)
	status := make(chan int, 1)
	counted.CountIf = func(s int) bool {
		status <- s
		return true
	}
	slot := gate.Rule{Name: "slot", Key: keyfunc.Global(), Limit: core.InFlight(1)}
	return watcher{fiber3mw.New(g, counted, slot), status, func() bool {
		d, err := g.Limiter().Peek(t.Context(), slot.Check(""))
		assert.NoError(t, err)
		return d.Used == 1
	}}
}

func (w watcher) settlesWith(t *testing.T, status int) {
	t.Helper()
	require.Eventually(t, func() bool { return !w.holds() }, patience, time.Millisecond)
	assert.Equal(t, status, <-w.status)
}

// get serves app, and returns the body of GET / while that is still under way.
func get(t *testing.T, app *fiber.App, status int) io.Reader {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	listen(t, app, listener)
	client := &http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, response.Body.Close()) })
	require.Equal(t, status, response.StatusCode)
	return response.Body
}

// The race detector fails this test if a middleware touches what the timed-out handler still owns.
func TestATimedOutHandlerKeepsItsContext(t *testing.T) {
	before, after := watch(t), watch(t)
	finish := make(chan struct{})
	app := fiber.New()
	app.Use(before.middleware, timeout.New(fiber.Ctx.Next, timeout.Config{Timeout: 500 * time.Millisecond}), after.middleware)
	app.Get("/", func(c fiber.Ctx) error {
		for i := 0; ; i++ {
			c.Locals(i, i)
			c.Status(fiber.StatusTeapot).Set("X-Progress", "some")
			select {
			case <-finish:
				return nil
			case <-time.After(10 * time.Millisecond):
			}
		}
	})

	get(t, app, fiber.StatusServiceUnavailable)
	before.settlesWith(t, fiber.StatusServiceUnavailable)
	assert.True(t, after.holds(), "the handler still runs")
	close(finish)
	after.settlesWith(t, fiber.StatusServiceUnavailable)
}

func TestServerSentEventsHoldTheirSlotToTheEnd(t *testing.T) {
	w, finish := watch(t), make(chan struct{})
	app := fiber.New()
	app.Get("/", w.middleware, sse.New(sse.Config{Handler: func(_ fiber.Ctx, stream *sse.Stream) error {
		err := stream.Event(sse.Event{Data: "hello"})
		<-finish
		return err
	}}))

	_, err := get(t, app, fiber.StatusOK).Read(make([]byte, 1))
	require.NoError(t, err)
	assert.True(t, w.holds())
	close(finish)
	w.settlesWith(t, fiber.StatusOK)
}
