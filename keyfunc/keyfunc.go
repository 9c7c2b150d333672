// Package keyfunc says who is calling: an address, a user, an API key, or a mix of them.
//
// A [Func] reads a [Request], which is the same in every framework, and returns the key of the caller's counter.
package keyfunc

import "net/textproto"

// Func returns the caller's key, or "" if the caller is unknown. A rule counts unknown callers by their IP.
// It should only compute its result, since [Func.Parse] calls it without a real request.
type Func func(Request) string

// Global puts all callers on one counter, whose key is "global".
func Global() Func {
	const key = "global"
	spelled := spelling{parse: func(string) (string, error) { return key, nil }}
	return func(r Request) string {
		if p, ok := r.source.(*probe); ok {
			return p.report(spelled)
		}
		return key
	}
}

// Header keys by a request header. The value is stored as it is: for a secret, use [APIKey].
// Callers choose their headers, so put an IP rule first unless a proxy of yours sets this one.
func Header(name string) Func {
	name = textproto.CanonicalMIMEHeaderKey(mustName("Header", name))
	return func(r Request) string { return r.firstLine(name) }
}

// Query keys by a query parameter. The value is the caller's choice and is stored as it is; see [Digest].
func Query(name string) Func {
	mustName("Query", name)
	return func(r Request) string { return r.Query(name) }
}

// Cookie keys by a cookie. The value is the caller's choice and is stored as it is; see [Digest].
func Cookie(name string) Func {
	mustName("Cookie", name)
	return func(r Request) string { return r.Cookie(name) }
}

// Param keys by a route parameter. Attach its rule to the route: before routing, there are no parameters.
func Param(name string) Func {
	mustName("Param", name)
	return func(r Request) string { return r.Param(name) }
}

func mustName(constructor, name string) string {
	if name == "" {
		panic("headgate: keyfunc." + constructor + " needs a name")
	}
	return name
}
