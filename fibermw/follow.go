package fibermw

import (
	"errors"
	"reflect"
	"runtime"

	"github.com/gofiber/fiber/v2"
)

func (x *exchange) Follow(wantStatus bool, done func(status int)) error {
	c := x.c
	err := x.Next()
	status := c.Response().StatusCode()
	if err != nil && wantStatus {
		status, err = statusOf(c, err)
	}
	if status == 0 || c.Response().IsBodyStream() || c.Context().Hijacked() {
		afterResponse(c, done)
	} else {
		done(status)
	}
	return err
}

// statusOf returns the status that err leads to, or 0 if it is too early to tell, and err unless it has been handled.
func statusOf(c *fiber.Ctx, err error) (int, error) {
	if reflect.ValueOf(c.App().Config().ErrorHandler).Pointer() != reflect.ValueOf(fiber.DefaultErrorHandler).Pointer() {
		// Running the app's own error handler now, as Fiber's logger does, gets a refund in before the response.
		if c.App().ErrorHandler(c, err) != nil {
			c.Status(fiber.StatusInternalServerError)
		}
		return c.Response().StatusCode(), nil
	}
	if e, ok := errors.AsType[*fiber.Error](err); ok {
		return e.Code, err
	}
	return 0, err // an outer middleware or a mounted app may know this error
}

// afterResponse calls done when the response has been sent, or a hijacked connection's handler has returned.
// That is when fasthttp closes the request's locals.
func afterResponse(c *fiber.Ctx, done func(status int)) {
	end := &ending{response: c.Response(), done: done}
	// fasthttp drops the request, locals unclosed, if the connection ends before a hijack can start.
	// Its slots would then be renewed for ever.
	end.backstop = runtime.AddCleanup(end, func(done func(int)) { go done(0) }, done)
	c.Locals(end, end)
}

type ending struct {
	response *fiber.Response
	done     func(status int)
	backstop runtime.Cleanup
}

func (e *ending) Close() error {
	e.backstop.Stop()
	e.done(e.response.StatusCode())
	return nil
}
