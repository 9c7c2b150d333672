package fibermw

import (
	"context"
	"net"
	"net/netip"
	"net/url"
	"strings"

	"github.com/gofiber/fiber/v2"
)

// source is a keyfunc.Source over Fiber. It copies every string, since Fiber's point into buffers that the next
// request overwrites.
type source struct {
	c *fiber.Ctx
}

func (s *source) Context() context.Context { return s.c.UserContext() }

func (s *source) Method() string { return strings.Clone(s.c.Method()) }

func (s *source) Path() string { return s.decode(s.c.Path()) }

func (s *source) Param(name string) string { return s.decode(s.c.Params(name)) }

func (s *source) Query(name string) string { return strings.Clone(s.c.Query(name)) }

func (s *source) Cookie(name string) string { return strings.Clone(s.c.Cookies(name)) }

func (s *source) Native() any { return s.c }

func (s *source) Peer() string {
	tcp, ok := s.c.Context().RemoteAddr().(*net.TCPAddr)
	if !ok {
		return s.c.Context().RemoteAddr().String()
	}
	ip, _ := netip.AddrFromSlice(tcp.IP)
	return ip.Unmap().String()
}

func (s *source) Header(name string) (lines []string) {
	request := &s.c.Request().Header
	if s.c.App().Config().DisableHeaderNormalizing { // lookups are then case-sensitive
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

func (s *source) Value(key any) any {
	switch value := s.c.Locals(key).(type) {
	case nil:
		return s.c.UserContext().Value(key)
	case string:
		return strings.Clone(value)
	default:
		return value
	}
}

// decode returns a percent-decoded copy of a part of the path.
func (s *source) decode(part string) string {
	if strings.Contains(part, "%") && !s.c.App().Config().UnescapePath {
		if decoded, err := url.PathUnescape(part); err == nil {
			return decoded
		}
	}
	return strings.Clone(part)
}
