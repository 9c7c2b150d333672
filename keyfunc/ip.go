package keyfunc

import (
	"fmt"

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
	spelled := spelling{parse: func(id string) (string, error) { return addressKey(id, bits) }}
	return func(r Request) string {
		if p, ok := r.source.(*probe); ok {
			return p.report(spelled)
		}
		return r.resolver.client(r.source).Key(bits)
	}
}

// siteBits is the length from which a 6to4 range holds the whole IPv4 address that it is counted under.
const siteBits = 48

func addressKey(id string, bits int) (string, error) {
	if id == clientip.Unix {
		return id, nil
	}
	prefix, err := clientip.ParseClients(id)
	switch {
	case err != nil:
		return "", fmt.Errorf("callers are counted by address here, and %w", err)
	case !prefix.IsSingleIP() && (prefix.Addr().Is4() || prefix.Bits() != bits):
		return "", fmt.Errorf("%s is a range, and a caller is one address or one IPv6 /%d", prefix, bits)
	case !prefix.IsSingleIP() && bits < siteBits:
		return prefix.Masked().String(), nil
	default:
		return clientip.Address{IP: prefix.Addr()}.Key(bits), nil
	}
}
