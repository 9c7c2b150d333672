package fiberkit

import (
	"context"
	"net"
	"net/netip"
	"net/url"
	"strings"

	"github.com/valyala/fasthttp"
)

// source is a keyfunc.Source over Fiber. It copies every string, since Fiber's point into buffers that the next
// request overwrites.
type source[C Ctx] struct {
	version *Version[C]
	c       C
	fast    *fasthttp.RequestCtx
	line    [1]string // backs what Header returns, which mostly is one line
}

// release returns s to its pool. It lets go of the request, whose collection may be what frees a slot.
func (s *source[C]) release() {
	var none C
	s.c, s.fast, s.line[0] = none, nil, ""
	s.version.sources.Put(s)
}

func (s *source[C]) Keep(key string) string {
	if key == s.line[0] { // Header has made a copy already
		return s.line[0]
	}
	return strings.Clone(key)
}

func (s *source[C]) Context() context.Context { return s.version.Context(s.c) }

func (s *source[C]) Method() string { return strings.Clone(s.c.Method()) }

func (s *source[C]) Path() string { return s.decode(s.c.Path()) }

func (s *source[C]) Param(name string) string { return s.decode(s.c.Params(name)) }

func (s *source[C]) Query(name string) string { return strings.Clone(s.c.Query(name)) }

func (s *source[C]) Cookie(name string) string { return strings.Clone(s.c.Cookies(name)) }

func (s *source[C]) Native() any { return s.c }

func (s *source[C]) Peer() string {
	tcp, ok := s.fast.RemoteAddr().(*net.TCPAddr)
	if !ok {
		return s.fast.RemoteAddr().String()
	}
	ip, _ := netip.AddrFromSlice(tcp.IP)
	return ip.Unmap().String()
}

func (s *source[C]) Header(name string) []string {
	request, lines := &s.fast.Request.Header, s.line[:0]
	if s.version.RawHeaders(s.c) { // lookups are then case-sensitive
		request.VisitAll(func(key, value []byte) {
			if strings.EqualFold(string(key), name) {
				lines = append(lines, string(value))
			}
		})
		return lines
	}
	for _, value := range request.PeekAll(name) {
		lines = append(lines, string(value))
	}
	return lines
}

func (s *source[C]) Value(key any) any {
	switch value := s.fast.UserValue(key).(type) {
	case nil:
		return s.Context().Value(key)
	case string:
		return strings.Clone(value)
	default:
		return value
	}
}

// decode returns a percent-decoded copy of a part of the path.
func (s *source[C]) decode(part string) string {
	if strings.Contains(part, "%") && !s.version.DecodedPath(s.c) {
		if decoded, err := url.PathUnescape(part); err == nil {
			return decoded
		}
	}
	return strings.Clone(part)
}
