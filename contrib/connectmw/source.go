package connectmw

import (
	"context"
	"net/http"

	"connectrpc.com/connect"

	"github.com/headgate/headgate/keyfunc"
)

// A call is a unary request or a stream.
type call interface {
	Spec() connect.Spec
	Peer() connect.Peer
}

// A source shows a call to the gate.
type source struct {
	ctx    context.Context
	call   call
	method string
	header http.Header // Connect has put Host in it
}

func (s *source) Context() context.Context    { return s.ctx }
func (s *source) Method() string              { return s.method }
func (s *source) Path() string                { return s.call.Spec().Procedure }
func (s *source) Peer() string                { return s.call.Peer().Addr }
func (s *source) Header(name string) []string { return s.header[name] }
func (s *source) Query(name string) string    { return s.call.Peer().Query.Get(name) }
func (*source) Param(string) string           { return "" }
func (s *source) Value(key any) any           { return s.ctx.Value(key) }
func (s *source) Native() any                 { return s.call }
func (*source) Keep(key string) string        { return key }

func (s *source) Cookie(name string) string {
	return keyfunc.HTTPSource{Request: &http.Request{Header: s.header}}.Cookie(name)
}
