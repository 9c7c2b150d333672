// Package clientip finds a request's client address behind trusted proxies.
package clientip

import (
	"net/netip"
	"strings"
)

// maxAddressLen leaves room for the longest IPv6 address with brackets, a zone and a port.
const maxAddressLen = 128

// Address is an IP address without a zone. The zero Address stands for a peer that has none: a Unix socket.
type Address struct {
	IP netip.Addr
	// text is the spelling that IP was read from, if that is canonical. It saves an allocation per request.
	text string
}

// Parse reads an address with or without a port, brackets or a zone. An IPv4-mapped address becomes IPv4.
func Parse(s string) (Address, bool) {
	if s == "" || len(s) > maxAddressLen {
		return Address{}, false
	}
	host := s
	if s[0] == '[' {
		var rest string
		var closed bool
		if host, rest, closed = strings.Cut(s[1:], "]"); !closed || rest != "" && !isPort(rest) {
			return Address{}, false
		}
	} else if i := strings.IndexByte(s, ':'); i > 0 && isPort(s[i:]) {
		host = s[:i]
	}
	ip, err := netip.ParseAddr(host)
	if err != nil {
		return Address{}, false
	}
	if ip.Is4() {
		return Address{IP: ip, text: host}, true // netip accepts one spelling of IPv4
	}
	return Address{IP: ip.WithZone("").Unmap()}, true
}

// isPort reports whether s is a colon and a port: digits, or the "_name" with which RFC 7239 hides one.
func isPort(s string) bool {
	if len(s) < 2 || s[0] != ':' {
		return false
	}
	if s[1] == '_' {
		return true
	}
	for i := 1; i < len(s); i++ {
		if s[i] < '0' || s[i] > '9' {
			return false
		}
	}
	return true
}

// Origin returns the IPv4 address that a translator or a tunnel put inside a, or else a's own address.
// Without it, all the clients of one translator would share a /64, and one 6to4 host would own 65,536 of them.
// Trust never depends on it.
func (a Address) Origin() netip.Addr {
	if !a.IP.Is6() {
		return a.IP
	}
	b := a.IP.As16()
	var inner [4]byte
	switch head := string(b[:12]); {
	case head == "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00", // IPv4-compatible, ::/96
		head == "\x00\x00\x00\x00\x00\x00\x00\x00\xff\xff\x00\x00",               // SIIT, ::ffff:0:0:0/96
		head == "\x00\x64\xff\x9b\x00\x00\x00\x00\x00\x00\x00\x00",               // NAT64, 64:ff9b::/96
		head[:6] == "\x00\x64\xff\x9b\x00\x01" && head[8:] == "\x00\x00\x00\x00": // local NAT64, a /96 of 64:ff9b:1::/48
		inner = [4]byte(b[12:])
	case head[:2] == "\x20\x02": // 6to4, 2002::/16
		inner = [4]byte(b[2:6])
	case head[:4] == "\x20\x01\x00\x00": // Teredo, 2001::/32
		inner = [4]byte{^b[12], ^b[13], ^b[14], ^b[15]}
	}
	if inner[0] == 0 { // no host lives in 0.0.0.0/8, and ::1 is not 0.0.0.1
		return a.IP
	}
	return netip.AddrFrom4(inner)
}

// Key names a's counter: an IPv4 address, an IPv6 prefix of the given length, or [Unix].
func (a Address) Key(bits int) string {
	if a.text != "" {
		return a.text
	}
	switch ip := a.Origin(); {
	case !ip.IsValid():
		return Unix
	case ip.Is4() || bits == 128:
		return ip.String()
	default:
		var buf [48]byte
		return string(netip.PrefixFrom(ip, bits).Masked().AppendTo(buf[:0]))
	}
}
