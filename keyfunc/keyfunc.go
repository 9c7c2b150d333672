// Package keyfunc says who is calling: an address, a user, an API key, or a mix of them.
//
// A [Func] reads a [Request], which is the same in every framework, and returns the key of the caller's counter.
package keyfunc

import (
	"net/textproto"
	"reflect"
	"slices"
	"strings"
)

// Func returns the caller's key, or "" if the caller is unknown. A rule counts unknown callers by their IP.
type Func func(Request) string

// Of returns the key that f gives to the caller whom an operator knows as id:
//
//   - [IP], [IPv6Prefix] and a nil Func turn an address into its key;
//   - [APIKey] digests a secret, and leaves a digest as it is;
//   - [Global] returns its one key;
//   - any other Func, including one that wraps these, returns id unchanged and is not called.
func (f Func) Of(id string) string {
	if f == nil {
		f = IP()
	}
	if reflect.ValueOf(f).Pointer() != derivedCode {
		return id
	}
	return f(Request{source: knownAs{id: id}})
}

// A derived key is not the ID that an operator knows, but can be computed from it.
type derived struct {
	fromRequest Func
	fromID      func(id string) string
}

// derivedCode identifies the Funcs that are a derived's key method: method values share their code.
var derivedCode = reflect.ValueOf((*derived)(nil).key).Pointer()

// knownAs carries the argument of Of through a Func's signature. Only derived.key ever receives one.
type knownAs struct {
	Source
	id string
}

func (d *derived) key(r Request) string {
	if known, ok := r.source.(knownAs); ok {
		return d.fromID(known.id)
	}
	return d.fromRequest(r)
}

// Global puts all callers on one counter, whose key is "global".
func Global() Func {
	const key = "global"
	return (&derived{
		fromRequest: func(Request) string { return key },
		fromID:      func(string) string { return key },
	}).key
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

// Join keys by several things at once, and is unknown if any of them is. The parts are separated by "|", and
// a "|" or "\" inside one gets a "\" in front, so different parts never make the same key.
// It panics if there are no parts, or if one is nil.
func Join(parts ...Func) Func {
	if len(parts) == 0 || slices.ContainsFunc(parts, func(f Func) bool { return f == nil }) {
		panic("headgate: keyfunc.Join needs one or more key functions, none of them nil")
	}
	parts = slices.Clone(parts)
	escaper := strings.NewReplacer(`\`, `\\`, `|`, `\|`)
	return func(r Request) string {
		key := make([]byte, 0, 128)
		for _, part := range parts {
			value := part(r)
			if value == "" {
				return ""
			}
			key = append(append(key, escaper.Replace(value)...), '|')
		}
		return string(key[:len(key)-1])
	}
}
