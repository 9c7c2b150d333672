// Package httpview is what the adapters built on net/http have in common.
package httpview

import (
	"context"
	"net/http"
	"net/url"
	"strings"
)

// RequestKey is the key under which a framework's own context holds its *http.Request, for a framework whose
// context hides the request's. Only package ginmw sets it, during initialisation.
var RequestKey any

// Source is a keyfunc.Source over an *http.Request.
type Source struct {
	Request *http.Request
}

// Context returns the request's context.
func (s *Source) Context() context.Context { return s.Request.Context() }

// Method returns the request's method.
func (s *Source) Method() string { return s.Request.Method }

// Path returns the decoded path.
func (s *Source) Path() string { return s.Request.URL.Path }

// Peer returns the other end of the connection.
func (s *Source) Peer() string { return s.Request.RemoteAddr }

// Header returns all the lines of a header.
func (s *Source) Header(name string) []string {
	if name == "Host" { // net/http moves it out of the map
		return []string{s.Request.Host}
	}
	return s.Request.Header[name]
}

// Query returns the first value of a query parameter.
func (s *Source) Query(name string) string { return s.Request.URL.Query().Get(name) }

// Cookie returns a cookie's value.
func (s *Source) Cookie(name string) string {
	cookie, err := s.Request.Cookie(name)
	if err != nil {
		return ""
	}
	return cookie.Value
}

// Param returns a route parameter of ServeMux or chi.
func (s *Source) Param(name string) string { return s.DecodeParam(s.Request.PathValue(name)) }

// DecodeParam decodes a parameter that the router cut from the raw path, as chi and Echo do when the path has
// an unusual spelling. Otherwise "%61lice" would be a second counter for "alice".
func (s *Source) DecodeParam(value string) string {
	if strings.Contains(s.Request.URL.RawPath, value) {
		if decoded, err := url.PathUnescape(value); err == nil {
			return decoded
		}
	}
	return value
}

// Value returns a value of the request's context.
func (s *Source) Value(key any) any { return s.Request.Context().Value(key) }

// Native returns the *http.Request.
func (s *Source) Native() any { return s.Request }
