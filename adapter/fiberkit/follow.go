package fiberkit

import (
	"reflect"
	"runtime"

	"github.com/valyala/fasthttp"

	"github.com/headgate/headgate/gate"
)

// follow runs the rest of the chain, and tells the verdict how its response ended.
func (v *Version[C]) follow(verdict *gate.Verdict, c C, fast *fasthttp.RequestCtx) error {
	returned := false
	defer func() {
		if !returned { // a panic, and Fiber has sent nothing yet
			verdict.Done(fasthttp.StatusInternalServerError)
		}
	}()
	later := endingsOf(fast) // now, since a stream's goroutine may be reading the locals once the handler has run
	err := v.next(verdict, c, fast)
	if status := v.TimeoutStatus(c); status != 0 {
		verdict.Done(status)
		returned = true
		return err
	}
	status := fast.Response.StatusCode()
	if err != nil && verdict.WantsStatus {
		status, err = v.statusOf(c, fast, err)
	}
	unfinished := status == 0 || fast.Response.IsBodyStream()
	switch {
	case unfinished && adapted(fast):
		later.add(verdict.Done) // in case nothing reads the body
		endWithBody(fast, status, verdict.Done)
	case unfinished || fast.Hijacked() && !adapted(fast):
		later.add(verdict.Done)
	default:
		verdict.Done(status)
	}
	returned = true
	return err
}

// statusOf returns the status that err leads to, or 0 if it is too early to tell, and err unless it has been handled.
func (v *Version[C]) statusOf(c C, fast *fasthttp.RequestCtx, err error) (int, error) {
	handle := v.OwnErrorHandler(c)
	if handle == nil {
		return v.ErrorStatus(err), err // an outer middleware or a mounted app may know another error
	}
	// Running the app's own error handler now, as Fiber's logger does, gets a refund in before the response.
	if handle(c, err) != nil {
		fast.SetStatusCode(fasthttp.StatusInternalServerError)
	}
	return fast.Response.StatusCode(), nil
}

// SameHandler reports whether two error handlers are one function.
func SameHandler[C Ctx](a, b func(C, error) error) bool {
	return reflect.ValueOf(a).Pointer() == reflect.ValueOf(b).Pointer()
}

// endings is a local that holds the calls to make when a response has been sent. Stacked middlewares share one,
// so that the innermost settles first.
type endings struct {
	fast *fasthttp.RequestCtx
	list []ending
}

type ending struct {
	done     func(status int)
	backstop runtime.Cleanup
}

type endingsKey struct{}

func endingsOf(fast *fasthttp.RequestCtx) *endings {
	e, ok := fast.UserValue(endingsKey{}).(*endings)
	if !ok {
		e = &endings{fast: fast}
		fast.SetUserValue(endingsKey{}, e)
	}
	return e
}

// add leaves done to Close.
func (e *endings) add(done func(status int)) {
	// fasthttp drops the request, locals unclosed, if the connection ends before a hijack can start.
	// Its slots would then be renewed for ever.
	backstop := runtime.AddCleanup(e, func(done func(int)) { go done(0) }, done)
	e.list = append(e.list, ending{done, backstop})
}

// Close is what fasthttp does to a local when the response has been sent, or a hijacked connection's handler
// has returned.
func (e *endings) Close() error {
	for _, end := range e.list {
		end.backstop.Stop()
		end.done(e.fast.Response.StatusCode())
	}
	return nil
}
