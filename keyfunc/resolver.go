package keyfunc

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/headgate/headgate/internal/clientip"
)

// Resolver turns a [Source] into a [Request] that knows which proxies to trust, and reports each likely mistake
// in the set-up once. A gate makes its own, so applications rarely need one.
type Resolver struct {
	proxies *clientip.Proxies
	logger  *slog.Logger

	warnedUntrusted atomic.Bool
	warnedHeader    atomic.Bool
	warnedUnix      atomic.Bool
	warnedUserTypes sync.Map // a set of reflect.Type
}

// NewResolver takes the settings of the same names in gate.Config. A nil logger means slog.Default().
func NewResolver(trustedProxies []string, clientIPHeader string, logger *slog.Logger) (*Resolver, error) {
	proxies, err := clientip.NewProxies(trustedProxies, clientIPHeader)
	if err != nil {
		return nil, fmt.Errorf("headgate: %w", err)
	}
	if logger == nil {
		logger = slog.Default()
	}
	if proxies.TrustsEveryone() {
		logger.Warn("headgate: TrustedProxies covers every address, so callers can choose their own",
			"fix", "list only the ranges of your proxies")
	}
	return &Resolver{proxies: proxies, logger: logger}, nil
}

// Request returns the view of source.
func (r *Resolver) Request(source Source) Request { return Request{source: source, resolver: r} }

func (r *Resolver) client(source Source) clientip.Address {
	peer, hasIP := clientip.Parse(source.Peer())
	switch {
	case r.proxies.Trusts(peer):
		lines := source.Header(r.proxies.Header)
		if len(lines) == 0 {
			r.checkForOtherHeader(source)
		}
		return r.proxies.Client(peer, lines)
	case !hasIP:
		if !r.warnedUnix.Load() && !r.warnedUnix.Swap(true) {
			r.logger.Warn("headgate: the peer has no IP address, so all its callers share one counter",
				"fix", `if a proxy connects over a Unix socket, add "unix" to TrustedProxies`)
		}
	case !r.warnedUntrusted.Load() && len(source.Header(r.proxies.Header)) > 0 && !r.warnedUntrusted.Swap(true):
		r.logger.Warn("headgate: ignoring a forwarding header from a peer that is not trusted",
			"peer", peer.IP.String(), "header", r.proxies.Header,
			"fix", "if the peer is your proxy, add it to TrustedProxies, or all its callers share one counter")
	}
	return peer
}

// checkForOtherHeader tells a wrong ClientIPHeader from a proxy's own health check, which names no client at all.
func (r *Resolver) checkForOtherHeader(source Source) {
	if r.warnedHeader.Load() {
		return
	}
	for _, name := range [...]string{"X-Forwarded-For", "Forwarded", "X-Real-Ip", "Cf-Connecting-Ip"} {
		if len(source.Header(name)) > 0 && !r.warnedHeader.Swap(true) {
			r.logger.Warn("headgate: a trusted proxy did not send ClientIPHeader, so its callers share one counter",
				"expected", r.proxies.Header, "found", name,
				"fix", "set ClientIPHeader to the header that your proxy writes")
		}
	}
}
