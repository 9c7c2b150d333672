package grpcmw

import (
	"context"
	"net"
	"net/http"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/headgate/headgate/keyfunc"
)

// A source shows a call to the gate.
type source struct {
	ctx    context.Context
	method string
	native any
}

func (s *source) Context() context.Context { return s.ctx }
func (*source) Method() string             { return http.MethodPost }
func (s *source) Path() string             { return s.method }
func (*source) Query(string) string        { return "" }
func (*source) Param(string) string        { return "" }
func (s *source) Value(key any) any        { return s.ctx.Value(key) }
func (s *source) Native() any              { return s.native }
func (*source) Keep(key string) string     { return key }

func (s *source) Peer() string {
	p, ok := peer.FromContext(s.ctx)
	if !ok {
		return ""
	}
	switch addr := p.Addr.(type) {
	case *net.TCPAddr:
		return addr.IP.String() // the port would cost two more allocations
	case *net.UnixAddr, nil:
		return "" // a client names its own socket, and could name it like an IP address
	default:
		return addr.String()
	}
}

func (s *source) Header(name string) []string {
	if name == "Host" {
		name = ":authority"
	}
	return metadata.ValueFromIncomingContext(s.ctx, name) // it ignores case
}

func (s *source) Cookie(name string) string {
	r := &http.Request{Header: http.Header{"Cookie": s.Header("Cookie")}}
	return keyfunc.HTTPSource{Request: r}.Cookie(name)
}
