package clientip

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

// ErrZone is the cause for text such as "fe80::1%eth0/64". netip would take all that follows the "%" for the
// zone's name, and read one address.
var ErrZone = errors.New(`an IPv6 zone ("%eth0") can only end a single address: leave it out, as in fe80::/64`)

// ParseRange reads an address or a CIDR range that a person wrote. IPv4-mapped ones become IPv4.
// Its errors never quote what could be a secret.
func ParseRange(text string) (netip.Prefix, error) {
	text = strings.TrimSpace(text)
	if misusesZone(text) {
		return netip.Prefix{}, ErrZone
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		ip, err := netip.ParseAddr(text)
		if err != nil {
			return netip.Prefix{}, fmt.Errorf("%s is not an IP address or a CIDR range, such as 203.0.113.7 or 2001:db8::/32", mention(text))
		}
		prefix = netip.PrefixFrom(ip, ip.BitLen())
	}
	if ip := prefix.Addr(); ip.Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(ip.Unmap(), prefix.Bits()-96)
	}
	return prefix, nil
}

// ParseClients is [ParseRange] for callers. A single address may have a port, as in a log, and becomes its
// [Address.Origin].
func ParseClients(text string) (netip.Prefix, error) {
	if address, ok := Parse(strings.TrimSpace(text)); ok && !misusesZone(text) {
		text = address.IP.String()
	}
	prefix, err := ParseRange(text)
	if prefix.IsSingleIP() {
		ip := Address{IP: prefix.Addr()}.Origin()
		prefix = netip.PrefixFrom(ip, ip.BitLen())
	}
	return prefix, err
}

// misusesZone reports whether text is an IPv6 address with a zone, and also has a length or further entries.
func misusesZone(text string) bool {
	text = strings.TrimSpace(text)
	host, _, zoned := strings.Cut(strings.TrimPrefix(text, "["), "%")
	host, _, _ = strings.Cut(host, "/")
	ip, _ := netip.ParseAddr(host)
	return zoned && ip.Is6() && strings.ContainsAny(text, "/,; \t\n")
}

// mention quotes text only if it looks like an attempt at an address.
func mention(text string) string {
	if len(text) < 50 && strings.ContainsAny(text, ".:") && strings.Trim(text, "0123456789abcdefABCDEF.:/*-, ") == "" {
		return fmt.Sprintf("%q", text)
	}
	return "this"
}
