// Package fiberview is what the adapters for Fiber v2 and v3 have in common. It imports neither, only fasthttp.
package fiberview

import (
	"context"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/headgate/headgate/gate"
)

// Ctx is the part of Fiber's context that is the same in both versions.
type Ctx interface {
	Method(override ...string) string
	Path(override ...string) string
	Params(name string, fallback ...string) string
	Query(name string, fallback ...string) string
	Cookies(name string, fallback ...string) string
	Next() error
}

// Version is the rest: how to reach these things in one version of Fiber.
type Version[C Ctx] struct {
	RequestCtx func(C) *fasthttp.RequestCtx
	Context    func(C) context.Context
	SetContext func(C, context.Context)

	// RawHeaders and DecodedPath read the settings DisableHeaderNormalizing and UnescapePath.
	RawHeaders, DecodedPath func(C) bool

	// OwnErrorHandler returns the app's error handler, or nil if that is Fiber's default.
	OwnErrorHandler func(C) func(C, error) error
	// ErrorStatus returns the status of a *fiber.Error, and 0 for any other error.
	ErrorStatus func(error) int
	// TimeoutStatus returns the status that a timeout middleware has answered with, or 0. After such an answer
	// the handler's goroutine still owns the request, its locals and its response.
	TimeoutStatus func(C) int

	exchanges sync.Pool
}

// Middleware returns a handler that serves guard.
func (v *Version[C]) Middleware(guard *gate.Guard) func(C) error {
	return func(c C) error {
		// Stacked middlewares share one exchange, so that an outer one never restores what an inner one removed.
		// The key is c, since an app that is called from another's handler has the same locals.
		fast := v.RequestCtx(c)
		if x, ok := fast.UserValue(c).(*exchange[C]); ok {
			return guard.Serve(x)
		}
		x, ok := v.exchanges.Get().(*exchange[C])
		if !ok {
			x = new(exchange[C])
		}
		x.source = source[C]{version: v, c: c, fast: fast}
		fast.SetUserValue(c, x)
		err := guard.Serve(x)
		if v.TimeoutStatus(c) == 0 && len(x.endings) == 0 { // otherwise x is still in use
			fast.SetUserValue(c, nil)
			clear(x.headers)
			x.source, x.headers = source[C]{}, x.headers[:0]
			v.exchanges.Put(x)
		}
		return err
	}
}

// Usage returns a handler that serves guard's usage report.
func (v *Version[C]) Usage(guard *gate.Guard) func(C) error {
	return func(c C) error {
		return guard.ServeUsage(&exchange[C]{source: source[C]{version: v, c: c, fast: v.RequestCtx(c)}})
	}
}
