package fiberview

import (
	"reflect"
	"runtime"

	"github.com/valyala/fasthttp"
)

func (x *exchange[C]) Follow(wantStatus bool, done func(status int)) error {
	err := x.Next()
	if status := x.version.TimeoutStatus(x.c); status != 0 {
		done(status)
		return err
	}
	status := x.fast.Response.StatusCode()
	if err != nil && wantStatus {
		status, err = x.statusOf(err)
	}
	if status == 0 || x.fast.Response.IsBodyStream() || x.fast.Hijacked() {
		x.afterResponse(done)
	} else {
		done(status)
	}
	return err
}

// statusOf returns the status that err leads to, or 0 if it is too early to tell, and err unless it has been handled.
func (x *exchange[C]) statusOf(err error) (int, error) {
	handle := x.version.OwnErrorHandler(x.c)
	if handle == nil {
		return x.version.ErrorStatus(err), err // an outer middleware or a mounted app may know another error
	}
	// Running the app's own error handler now, as Fiber's logger does, gets a refund in before the response.
	if handle(x.c, err) != nil {
		x.fast.SetStatusCode(fasthttp.StatusInternalServerError)
	}
	return x.fast.Response.StatusCode(), nil
}

// SameHandler reports whether two error handlers are one function.
func SameHandler[C Ctx](a, b func(C, error) error) bool {
	return reflect.ValueOf(a).Pointer() == reflect.ValueOf(b).Pointer()
}

type ending struct {
	done     func(status int)
	backstop runtime.Cleanup
}

// afterResponse leaves done to Close. It adds no local, since a stream's goroutine may be reading them by now.
func (x *exchange[C]) afterResponse(done func(status int)) {
	// fasthttp drops the request, locals unclosed, if the connection ends before a hijack can start.
	// Its slots would then be renewed for ever.
	backstop := runtime.AddCleanup(x, func(done func(int)) { go done(0) }, done)
	x.endings = append(x.endings, ending{done, backstop})
}

// Close is what fasthttp does to a local when the response has been sent, or a hijacked connection's handler
// has returned.
func (x *exchange[C]) Close() error {
	for _, end := range x.endings {
		end.backstop.Stop()
		end.done(x.fast.Response.StatusCode())
	}
	return nil
}
