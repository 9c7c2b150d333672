// Package fiberkit carries out a [gate.Verdict] in Fiber. It is what the adapters for v2 and v3 have in common,
// and imports neither, only fasthttp. Applications do not need it.
package fiberkit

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
	// RawHeaders is asked at every lookup, so it should avoid App.Config, which copies a large struct.
	RawHeaders, DecodedPath func(C) bool

	// OwnErrorHandler returns the app's error handler, or nil if that is Fiber's default.
	OwnErrorHandler func(C) func(C, error) error
	// ErrorStatus returns the status of a *fiber.Error, and 0 for any other error.
	ErrorStatus func(error) int
	// TimeoutStatus returns the status that a timeout middleware has answered with, or 0. After such an answer
	// the handler's goroutine still owns the request, its locals and its response.
	TimeoutStatus func(C) int

	sources sync.Pool
}

// Middleware returns a handler that serves guard.
func (v *Version[C]) Middleware(guard *gate.Guard) func(C) error {
	return func(c C) error {
		s, ok := v.sources.Get().(*source[C])
		if !ok {
			s = &source[C]{version: v}
		}
		fast := v.RequestCtx(c)
		s.c, s.fast = c, fast
		verdict := guard.Decide(s, gate.RequestID{Serial: fast.ID()})
		s.release()
		return v.carryOut(&verdict, c, fast)
	}
}

// Usage returns a handler that serves guard's usage report.
func (v *Version[C]) Usage(guard *gate.Guard) func(C) error {
	return func(c C) error {
		fast := v.RequestCtx(c)
		verdict := guard.Usage(&source[C]{version: v, c: c, fast: fast})
		return v.carryOut(&verdict, c, fast)
	}
}

func (v *Version[C]) carryOut(verdict *gate.Verdict, c C, fast *fasthttp.RequestCtx) error {
	if verdict.Context != nil {
		v.SetContext(c, verdict.Context)
	}
	setHeaders(fast, verdict)
	switch {
	case verdict.Response != nil:
		respond(fast, verdict.Response)
		return nil
	case verdict.Done != nil:
		return v.follow(verdict, c, fast)
	default:
		return v.next(verdict, c, fast)
	}
}

// next runs the rest of the chain.
func (v *Version[C]) next(verdict *gate.Verdict, c C, fast *fasthttp.RequestCtx) error {
	err := c.Next()
	if v.TimeoutStatus(c) != 0 {
		return err
	}
	restoreHeaders(fast, verdict)
	return err
}
