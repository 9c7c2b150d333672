package keyfunc

import (
	"context"
	"net/http"
	"net/netip"
	"net/textproto"
)

// Source is a framework's request, as an adapter shows it. Applications use [Request].
// The strings that it returns must stay valid after the request has ended.
type Source interface {
	Context() context.Context
	Method() string
	Path() string
	// Peer returns the connection's remote address, with or without a port. Anything that is not an IP
	// address stands for a Unix socket.
	Peer() string
	// Header returns every line of a header, in order. It is given the name in canonical form.
	// The slice need last only until the next call.
	Header(name string) []string
	Query(name string) string
	Cookie(name string) string
	Param(name string) string
	Value(key any) any
	Native() any
	// Keep returns a key in memory that outlives the request: a copy, if the framework reuses its buffers.
	// A key function may have read it through Native.
	Keep(key string) string
}

// Request is a read-only view of an HTTP request that is the same in every framework.
// It is valid only during the call that receives it. The strings that it returns may be kept.
type Request struct {
	source   Source
	resolver *Resolver
}

// NewRequest returns the view of r that net/http middleware has when no proxy is trusted.
// It is for testing key functions and the other callbacks of a rule.
func NewRequest(r *http.Request) Request {
	resolver, _ := NewResolver(nil, "", nil) // the defaults are valid
	return resolver.Request(HTTPSource{Request: r})
}

// Context returns the request's context: in Fiber, its UserContext.
func (r Request) Context() context.Context { return r.source.Context() }

// Method returns the HTTP method.
func (r Request) Method() string { return r.source.Method() }

// Path returns the URL's path, percent-decoded but not cleaned.
func (r Request) Path() string { return r.source.Path() }

// Header returns the first line of a header, or "". The case of name does not matter.
func (r Request) Header(name string) string {
	return r.firstLine(textproto.CanonicalMIMEHeaderKey(name))
}

func (r Request) firstLine(canonicalName string) string {
	if lines := r.source.Header(canonicalName); len(lines) > 0 {
		return lines[0]
	}
	return ""
}

// Query returns the first value of a query parameter, or "".
func (r Request) Query(name string) string { return r.source.Query(name) }

// Cookie returns the value of a cookie, or "".
func (r Request) Cookie(name string) string { return r.source.Cookie(name) }

// Param returns a route parameter, percent-decoded, or "". Middleware that runs before routing sees none.
func (r Request) Param(name string) string { return r.source.Param(name) }

// Value returns what earlier middleware stored under key, or nil. It looks in the framework's own store (Set in
// Gin and Echo, Locals in Fiber), and then in the request's context.
func (r Request) Value(key any) any { return r.source.Value(key) }

// ClientIP returns the caller's address: the peer's, or the one that trusted proxies report. An IPv4 address
// carried inside IPv6 comes back as IPv4. The result is invalid for a Unix-socket peer that names no client.
func (r Request) ClientIP() netip.Addr { return r.resolver.client(r.source).Origin() }

// Native returns the framework's own value: an *http.Request, *gin.Context, echo.Context or *fiber.Ctx.
// The RPC interceptors each say what theirs is.
func (r Request) Native() any { return r.source.Native() }
