package httpkit

import (
	"context"
	"net/http"

	"github.com/headgate/headgate/keyfunc"
)

// Context is a framework's own view of a request, with route parameters and stored values, such as Echo's.
type Context interface {
	Request() *http.Request
	Param(name string) string
	Get(key string) any
}

// Source returns the source of c's request, whose Native is c. If c is a pointer, that allocates nothing.
func Source[C Context](c C) keyfunc.Source { return source[C]{c} }

type source[C Context] struct{ c C }

func (s source[C]) http() keyfunc.HTTPSource { return keyfunc.HTTPSource{Request: s.c.Request()} }

func (s source[C]) Context() context.Context    { return s.http().Context() }
func (s source[C]) Method() string              { return s.http().Method() }
func (s source[C]) Path() string                { return s.http().Path() }
func (s source[C]) Peer() string                { return s.http().Peer() }
func (s source[C]) Header(name string) []string { return s.http().Header(name) }
func (s source[C]) Query(name string) string    { return s.http().Query(name) }
func (s source[C]) Cookie(name string) string   { return s.http().Cookie(name) }
func (s source[C]) Param(name string) string    { return s.http().DecodeParam(s.c.Param(name)) }
func (s source[C]) Native() any                 { return s.c }
func (source[C]) Keep(key string) string        { return key }

func (s source[C]) Value(key any) any {
	if name, ok := key.(string); ok {
		if value := s.c.Get(name); value != nil {
			return value
		}
	}
	return s.http().Value(key)
}
