package httpview

import (
	"context"
	"net/http"
)

// EchoContext is the part of Echo's context that is the same in v4 and v5.
type EchoContext interface {
	SetRequest(*http.Request)
	Param(name string) string
	Get(key string) any
}

// EchoResponse is Echo's record of a response.
type EchoResponse interface {
	// Sent returns the status so far, and whether it is final.
	Sent() (status int, committed bool)
	// OnStatus has f called when the status is sent.
	OnStatus(f func(status int))
}

// Echo is a gate.Exchange over Echo, but for Follow, which each version adds with [Echo.FollowResponse].
type Echo[C EchoContext] struct {
	Exchange
	Ctx     C
	Handler func(C) error
}

// Param returns a route parameter.
func (x *Echo[C]) Param(name string) string { return x.DecodeParam(x.Ctx.Param(name)) }

// Native returns Echo's context.
func (x *Echo[C]) Native() any { return x.Ctx }

// Value returns what was stored in Echo's context, or else in the request's.
func (x *Echo[C]) Value(key any) any {
	if name, ok := key.(string); ok {
		if value := x.Ctx.Get(name); value != nil {
			return value
		}
	}
	return x.Exchange.Value(key)
}

// SetContext gives Echo a copy of the request that carries ctx.
func (x *Echo[C]) SetContext(ctx context.Context) {
	x.Exchange.SetContext(ctx)
	x.Ctx.SetRequest(x.Request)
}

// Next runs the handler.
func (x *Echo[C]) Next() error {
	defer x.Finish()
	return x.Handler(x.Ctx)
}

// FollowResponse is Follow. The handler writes to inner and the error handler to outer, which may be the same.
func (x *Echo[C]) FollowResponse(inner, outer EchoResponse, wantStatus bool, done func(status int)) error {
	defer func() {
		if status, committed := inner.Sent(); committed { // a panic cannot take it back
			done(status)
		}
	}()
	err := x.Next()
	if status, committed := inner.Sent(); committed || err == nil || !wantStatus {
		done(status)
	} else { // the error handler picks the status, later
		outer.OnStatus(AwaitStatus(x.Context(), done))
	}
	return err
}
