package keyfunc

import (
	"context"
	"log/slog"
	"slices"
)

// A probe is an empty request that records what a Func asks of it. The functions of this package whose key
// differs from a caller's ID do not read it: they report their spelling.
type probe struct {
	key       string // what those functions return
	spellings []spelling
	read      bool   // the Func looked at the request in another way
	result    string // "" after a panic
}

var probeResolver, _ = NewResolver(nil, "", slog.New(slog.DiscardHandler)) // the defaults are valid

func runProbe(f Func, key string) (p *probe) {
	p = &probe{key: key}
	// A function may count on what earlier middleware stores, or on its framework's type.
	defer func() { _ = recover() }()
	p.result = f(probeResolver.Request(p))
	return p
}

// report notes a function's spelling, and gives it the key to return.
func (p *probe) report(s spelling) string {
	p.spellings = append(p.spellings, s)
	return p.key
}

func (p *probe) hasOneInput() bool { return len(p.spellings) == 1 && !p.read }

func (p *probe) metSecret() bool {
	return slices.ContainsFunc(p.spellings, func(s spelling) bool { return s.secret })
}

// Context is cancelled, so that a look-up in a database or over the network does not start.
func (p *probe) Context() context.Context {
	p.read = true
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func (p *probe) Method() string         { return answer(p, "") }
func (p *probe) Path() string           { return answer(p, "") }
func (p *probe) Peer() string           { return answer(p, "") }
func (p *probe) Header(string) []string { return answer(p, []string{}) }
func (p *probe) Query(string) string    { return answer(p, "") }
func (p *probe) Cookie(string) string   { return answer(p, "") }
func (p *probe) Param(string) string    { return answer(p, "") }
func (p *probe) Value(any) any          { return answer[any](p, nil) }
func (p *probe) Native() any            { return answer[any](p, nil) }
func (*probe) Keep(key string) string   { return key }

// answer notes that the request was read.
func answer[T any](p *probe, empty T) T {
	p.read = true
	return empty
}
