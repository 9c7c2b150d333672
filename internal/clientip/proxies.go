package clientip

import (
	"errors"
	"fmt"
	"net/netip"
	"net/textproto"
	"slices"
	"strings"
)

// Unix is the word that trusts a Unix-socket peer, and the key of such a peer.
const Unix = "unix"

// Proxies knows which peers may name the client, and in which header.
type Proxies struct {
	// Header is the forwarding header's canonical name.
	Header string

	format format
	ranges []netip.Prefix
	unix   bool
}

// NewProxies parses the trusted addresses and ranges. An empty header means X-Forwarded-For.
func NewProxies(trusted []string, header string) (*Proxies, error) {
	if header == "" {
		header = "X-Forwarded-For"
	}
	if strings.ContainsFunc(header, notInHeaderName) {
		return nil, fmt.Errorf("ClientIPHeader %q is not the name of one header", header)
	}
	p := &Proxies{Header: textproto.CanonicalMIMEHeaderKey(header), format: formatOf(header)}
	for _, entry := range trusted {
		if entry = strings.TrimSpace(entry); entry == Unix {
			p.unix = true
			continue
		}
		prefix, err := ParseRange(entry)
		if errors.Is(err, ErrZone) {
			return nil, fmt.Errorf("TrustedProxies entry %q: %w", entry, err)
		}
		if err != nil {
			return nil, fmt.Errorf("TrustedProxies entry %q is not an IP address, a CIDR range or %q", entry, Unix)
		}
		p.ranges = append(p.ranges, prefix)
	}
	return p, nil
}

func notInHeaderName(c rune) bool {
	return c <= ' ' || c > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, c)
}

// Trusts reports whether a is a trusted proxy.
func (p *Proxies) Trusts(a Address) bool {
	if !a.IP.IsValid() {
		return p.unix
	}
	for _, prefix := range p.ranges {
		if prefix.Contains(a.IP) {
			return true
		}
	}
	return false
}

// TrustsEveryone reports whether a range covers all of IPv4 or all of IPv6.
func (p *Proxies) TrustsEveryone() bool {
	return slices.ContainsFunc(p.ranges, func(prefix netip.Prefix) bool { return prefix.Bits() == 0 })
}

// Client walks from peer leftwards through the header's lines, and returns the first address that is not a
// trusted proxy. Junk ends the walk at the last good hop, since whatever lies beyond it may be the caller's.
func (p *Proxies) Client(peer Address, lines []string) Address {
	client, hops := peer, 0
	for _, line := range slices.Backward(lines) {
		for more := true; more; hops++ {
			if hops == maxHops || hops == 1 && !p.format.chain || !p.Trusts(client) {
				return client
			}
			var hop string
			line, hop, more = cutLast(line, ',', p.format.quoted)
			next, ok := p.format.parse(hop)
			if !ok {
				return client
			}
			client = next
		}
	}
	return client
}
