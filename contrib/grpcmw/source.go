package grpcmw

import (
	"context"
	"hash/maphash"
	"net"
	"net/http"
	"strings"
	"sync/atomic"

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
	return metadata.ValueFromIncomingContext(s.ctx, metadataKey(name))
}

func (s *source) Cookie(name string) string {
	r := &http.Request{Header: http.Header{"Cookie": s.Header("Cookie")}}
	return keyfunc.HTTPSource{Request: r}.Cookie(name)
}

// metadataKey returns a header's name in lower case. It remembers recent names, because every call has the same
// few, and converting one allocates.
func metadataKey(name string) string {
	slot := &recentNames[maphash.String(nameSeed, name)%uint64(len(recentNames))]
	known := slot.Load()
	if known == nil || known.name != name {
		known = &spelling{name: name, key: strings.ToLower(name)}
		slot.Store(known)
	}
	return known.key
}

type spelling struct{ name, key string }

var (
	recentNames [1024]atomic.Pointer[spelling] // large, so that two of a service's names rarely share a slot
	nameSeed    = maphash.MakeSeed()
)
