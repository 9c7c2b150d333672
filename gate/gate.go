// Package gate applies rate-limit rules to HTTP requests, in the same way for every framework.
//
// Make one [Gate] for the service, describe each limit as a [Rule], and attach the rules to a router, a group or
// a route with an adapter: nethttp, ginmw, echomw or fibermw. A handler reads its request's decision with [From].
package gate

import (
	"fmt"
	"log/slog"
	"net/http"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/keyfunc"
)

// Config holds what all the rules of a service share. The zero Config counts in this process and trusts no proxy.
// Its functions are called on the request's goroutine, for many requests at once.
type Config struct {
	// Limiter keeps the counters. Default: one that counts in this process.
	Limiter *core.Limiter

	// TrustedProxies lists the peers that may name the client: addresses, CIDR ranges, and "unix" for a Unix
	// socket. List only your own proxies, since anyone in these ranges can claim any address. Default: none.
	TrustedProxies []string

	// ClientIPHeader is the only header that is read for the client's address. It is safe only if your proxy
	// overwrites it or appends to it on every request. Default: X-Forwarded-For.
	ClientIPHeader string

	// Headers chooses how responses describe the limit. Default: [XRateLimit].
	Headers Dialect

	// OwnHeaders sets headers of your own in h, which replace any of the same names, on refusals too. limits is the
	// decision of each rule so far that has figures to show, tightest first, and is never empty. Their ResetAt and
	// ResetAfter are as in the dialects: with nothing left, they say when the next request can pass.
	OwnHeaders func(r keyfunc.Request, limits []core.Decision, h http.Header)

	// Skip exempts a request from every rule, even while the store is down. See [IsPreflight].
	Skip func(keyfunc.Request) bool

	// Refusal replaces the answer to a refused request; the decision's Reason and Name say why it was refused.
	// Default: 429, 503 when failing closed, or 403 if [Result.Denied], with an application/problem+json body.
	Refusal func(keyfunc.Request, core.Decision) Response

	// OnDecision sees each middleware's decision before the handler runs or the refusal is sent.
	// From(r.Context()) has each rule's own.
	OnDecision func(r keyfunc.Request, d core.Decision)

	// Logger receives errors and likely mistakes in the set-up. Default: the limiter's.
	Logger *slog.Logger
}

// Gate is a checked [Config], ready for an adapter. It is safe for concurrent use.
type Gate struct {
	config   Config
	resolver *keyfunc.Resolver
}

// New returns a Gate, or an error that names the bad setting.
func New(config Config) (*Gate, error) {
	if config.Headers < XRateLimit || config.Headers > NoHeaders {
		return nil, fmt.Errorf("headgate: Headers is %d, which is none of the gate.Dialect constants", config.Headers)
	}
	if config.Logger == nil && config.Limiter != nil {
		config.Logger = config.Limiter.Logger()
	}
	resolver, err := keyfunc.NewResolver(config.TrustedProxies, config.ClientIPHeader, config.Logger)
	if err != nil {
		return nil, err
	}
	if config.Limiter == nil {
		if config.Limiter, err = core.New(core.Config{Logger: config.Logger}); err != nil {
			return nil, err
		}
		config.Logger = config.Limiter.Logger()
	}
	return &Gate{config: config, resolver: resolver}, nil
}

// Limiter returns the limiter that keeps g's counters, for Peek and Reset with [Rule.Check].
func (g *Gate) Limiter() *core.Limiter { return g.config.Limiter }

// IsPreflight reports whether r is a CORS preflight, for use as a Skip function. Anyone can send one, so skip
// them only where OPTIONS does no real work.
func IsPreflight(r keyfunc.Request) bool {
	return r.Method() == http.MethodOptions && r.Header("Origin") != "" && r.Header("Access-Control-Request-Method") != ""
}
