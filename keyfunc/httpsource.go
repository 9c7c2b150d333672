package keyfunc

import (
	"context"
	"net/http"
	"net/url"
	"strings"
)

// HTTPSource is the [Source] of an *http.Request. The adapter of a framework that is built on net/http can embed
// it, and override Param, Value and Native.
type HTTPSource struct {
	Request *http.Request
}

// Context returns the request's context.
func (s HTTPSource) Context() context.Context { return s.Request.Context() }

// Method returns the request's method.
func (s HTTPSource) Method() string { return s.Request.Method }

// Path returns the decoded path.
func (s HTTPSource) Path() string { return s.Request.URL.Path }

// Peer returns the other end of the connection.
func (s HTTPSource) Peer() string { return s.Request.RemoteAddr }

// Header returns all the lines of a header.
func (s HTTPSource) Header(name string) []string {
	if name == "Host" { // net/http moves it out of the map
		return []string{s.Request.Host}
	}
	return s.Request.Header[name]
}

// Query returns the first value of a query parameter.
func (s HTTPSource) Query(name string) string { return s.Request.URL.Query().Get(name) }

// Cookie returns a cookie's value.
func (s HTTPSource) Cookie(name string) string {
	cookie, err := s.Request.Cookie(name)
	if err != nil {
		return ""
	}
	return cookie.Value
}

// Param returns a route parameter of ServeMux or chi.
func (s HTTPSource) Param(name string) string { return s.DecodeParam(s.Request.PathValue(name)) }

// DecodeParam decodes a parameter that the router cut from the raw path, as chi and Echo do when the path has
// an unusual spelling. Otherwise "%61lice" would be a second counter for "alice".
func (s HTTPSource) DecodeParam(value string) string {
	if strings.Contains(s.Request.URL.RawPath, value) {
		if decoded, err := url.PathUnescape(value); err == nil {
			return decoded
		}
	}
	return value
}

// Value returns a value of the request's context.
func (s HTTPSource) Value(key any) any { return s.Request.Context().Value(key) }

// Native returns the *http.Request.
func (s HTTPSource) Native() any { return s.Request }

// Keep returns key: net/http never reuses the bytes of a string.
func (HTTPSource) Keep(key string) string { return key }
