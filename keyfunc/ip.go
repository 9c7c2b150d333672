package keyfunc

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/headgate/headgate/internal/clientip"
)

// IP keys by [Request.ClientIP]: an IPv4 address ("203.0.113.7"), or the /64 of an IPv6 address
// ("2001:db8:1:2::/64"), since one subscriber can use any address in it. It is never unknown: a Unix-socket
// peer that names no client has the key "unix".
func IP() Func { return IPv6Prefix(64) }

// IPv6Prefix is [IP] with another prefix length for IPv6: 56 or 48 to count a whole site as one caller, 128 for
// single addresses. IPv4 callers still count one by one. It panics unless bits is from 1 to 128.
func IPv6Prefix(bits int) Func {
	if bits < 1 || bits > 128 {
		panic(fmt.Sprintf("headgate: keyfunc.IPv6Prefix needs a length from 1 to 128, not %d", bits))
	}
	return (&derived{
		fromRequest: func(r Request) string { return r.resolver.client(r.source).Key(bits) },
		fromID:      func(id string) string { return addressKey(id, bits) },
	}).key
}

func addressKey(id string, bits int) string {
	text := strings.TrimSpace(id)
	if address, ok := clientip.Parse(text); ok {
		return address.Key(bits)
	}
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return prefix.Masked().String()
	}
	return id
}
