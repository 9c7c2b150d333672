package redistest

import (
	"context"
	"fmt"
	"net"
)

// Proxies are a Proxy for each server of a topology.
type Proxies []*Proxy

// NewProxies starts a healthy proxy for each of the servers at targets.
func NewProxies(t TB, targets ...string) Proxies {
	t.Helper()
	proxies := make(Proxies, len(targets))
	for i, target := range targets {
		proxies[i] = NewProxy(t, target)
	}
	return proxies
}

// Each applies a fault to every proxy, as in Each((*Proxy).Mute).
func (ps Proxies) Each(do func(*Proxy)) {
	for _, p := range ps {
		do(p)
	}
}

// Dial connects to the proxy of the server at addr. It is a client's Dialer,
// because the nodes of a Cluster tell a client their own addresses.
func (ps Proxies) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	for _, p := range ps {
		if p.target == addr {
			return new(net.Dialer).DialContext(ctx, network, p.Addr)
		}
	}
	return nil, fmt.Errorf("redistest: %s has no proxy", addr)
}
