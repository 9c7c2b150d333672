package keyfunc

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	"github.com/headgate/headgate/internal/digest"
)

// sampleKey is no real caller's key. It has parts of both a digest and an address, so a function that rewrites
// either kind of key does not return it whole.
var sampleKey = digest.Of("headgate: sample key") + "-192.0.2.0::/64"

// spellingOf finds out how f spells its keys. Go cannot look inside a function, so the only way to see that this one
// uses APIKey is to call it:
//
//	func(r Request) string { return "v2:" + apiKey(r) }
//
// On a probe, apiKey records its spelling and returns sampleKey, and the result shows the "v2:" around that.
// On a second probe apiKey returns "", which shows what f does with an unknown caller.
func spellingOf(f Func) spelling {
	if f == nil {
		f = IP()
	}
	known, unknown := &probe{key: sampleKey}, &probe{}
	knownKey, unknownKey := known.call(f), unknown.call(f)
	if known.onlyMetOneBuiltIn() && unknown.onlyMetOneBuiltIn() && strings.Count(knownKey, sampleKey) == 1 {
		prefix, suffix, _ := strings.Cut(knownKey, sampleKey)
		w := wrapper{inner: known.spellings[0], prefix: prefix, suffix: suffix, unknownKey: unknownKey}
		return spelling{parse: w.parse, secret: w.inner.secret}
	}
	if known.metSecret() || unknown.metSecret() {
		return spelling{parse: asWrittenBesideSecrets, secret: true}
	}
	return spelling{parse: asWritten}
}

// A probe is the Source of an empty request, and records what a Func does with it. The built-in functions whose key
// differs from a caller's ID (IP, APIKey, Global and Join) do not read it, but call report.
type probe struct {
	key       string     // what those functions return
	spellings []spelling // one for each call of such a function
	read      bool       // the Func has looked at the request in another way
}

var probeResolver, _ = NewResolver(nil, "", slog.New(slog.DiscardHandler)) // the defaults are valid

// call returns f's key, or "" if f panics. It may count on what earlier middleware stores, or on its framework's type.
func (p *probe) call(f Func) string {
	defer func() { _ = recover() }()
	return f(probeResolver.Request(p))
}

// report records a built-in function's spelling, and gives it the key to return.
func (p *probe) report(s spelling) string {
	p.spellings = append(p.spellings, s)
	return p.key
}

func (p *probe) onlyMetOneBuiltIn() bool { return len(p.spellings) == 1 && !p.read }

func (p *probe) metSecret() bool {
	return slices.ContainsFunc(p.spellings, func(s spelling) bool { return s.secret })
}

// Context is cancelled, so that a look-up in a database or over the network does not start.
func (p *probe) Context() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return markRead(p, ctx)
}

func (p *probe) Method() string         { return markRead(p, "") }
func (p *probe) Path() string           { return markRead(p, "") }
func (p *probe) Peer() string           { return markRead(p, "") }
func (p *probe) Header(string) []string { return markRead(p, []string{}) }
func (p *probe) Query(string) string    { return markRead(p, "") }
func (p *probe) Cookie(string) string   { return markRead(p, "") }
func (p *probe) Param(string) string    { return markRead(p, "") }
func (p *probe) Value(any) any          { return markRead[any](p, nil) }
func (p *probe) Native() any            { return markRead[any](p, nil) }
func (*probe) Keep(key string) string   { return key }

func markRead[T any](p *probe, answer T) T {
	p.read = true
	return answer
}
