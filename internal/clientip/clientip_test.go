package clientip

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	xff        = "X-Forwarded-For"
	forwarded  = "Forwarded"
	realIP     = "X-Real-IP"
	cloudFront = "CloudFront-Viewer-Address"
	proxy      = "10.0.0.1"
)

func clientKey(t *testing.T, header, peer string, lines ...string) string {
	t.Helper()
	proxies, err := NewProxies([]string{"10.0.0.0/8", "fd00::1"}, header)
	require.NoError(t, err)
	address, _ := Parse(peer)
	return proxies.Client(address, lines).Key(128)
}

func TestClientBehindATrustedProxy(t *testing.T) {
	for _, c := range []struct{ name, header, lines, want string }{
		{"rightmost", xff, "198.51.100.9, 203.0.113.7", "203.0.113.7"},
		{"through proxies", xff, "198.51.100.9,203.0.113.7,\t10.0.0.3 , fd00::1", "203.0.113.7"},
		{"over lines", xff, "198.51.100.9\n203.0.113.7\n10.0.0.3", "203.0.113.7"},
		{"all trusted", xff, "10.0.0.9, 10.0.0.3", "10.0.0.9"},
		{"port", xff, "203.0.113.7:50001", "203.0.113.7"},
		{"brackets", xff, "[2001:db8::7]", "2001:db8::7"},
		{"brackets and port", xff, "[2001:DB8::7]:443", "2001:db8::7"},
		{"zone", xff, "fe80::1%eth0", "fe80::1"},
		{"mapped proxy", xff, "203.0.113.7, ::ffff:a00:3", "203.0.113.7"},
		{"a tunnel address is not the proxy inside it", xff, "203.0.113.7, 2002:a00:3::1", "10.0.0.3"},
		{"junk", xff, "198.51.100.9, unknown, 10.0.0.3", "10.0.0.3"},
		{"only junk", xff, "203.0.113.007", proxy},
		{"empty hop", xff, "198.51.100.9, ", proxy},
		{"junk beyond the client", xff, `"junk, 203.0.113.7`, "203.0.113.7"},
		{"a megabyte beyond the client", xff, strings.Repeat("x", 1<<20) + ", 203.0.113.7", "203.0.113.7"},
		{"a megabyte of hop", xff, "198.51.100.9," + strings.Repeat(" ", 1<<20) + "203.0.113.7", proxy},
		{"too many hops", xff, "203.0.113.7" + strings.Repeat(",10.0.0.3", maxHops), "10.0.0.3"},
		{"another chain", "X-Original-Forwarded-For", "203.0.113.7, 10.0.0.3", "203.0.113.7"},

		{"elements", forwarded, "for=198.51.100.9, for=203.0.113.7;proto=https, by=_lb;For=10.0.0.3", "203.0.113.7"},
		{"quoted IPv6", forwarded, `for="[2001:db8::7]:4711"`, "2001:db8::7"},
		{"hidden port", forwarded, `for="203.0.113.7:_p1"`, "203.0.113.7"},
		{"open quote", forwarded, `for=198.51.100.9;x=", for=203.0.113.7`, "203.0.113.7"},
		{"separators in quotes", forwarded, `for=203.0.113.7;host="a,for=198.51.100.9;for=1.1.1.1"`, "203.0.113.7"},
		{"escaped quotes", forwarded, `for=203.0.113.7;host="a\",for=198.51.100.9;b=\"\\"`, "203.0.113.7"},
		{"hidden node", forwarded, "for=198.51.100.9, for=_hidden", proxy},
		{"no node", forwarded, "for=198.51.100.9, proto=https", proxy},
		{"two nodes", forwarded, "for=198.51.100.9;for=203.0.113.7", proxy},

		{"single", realIP, "203.0.113.7", "203.0.113.7"},
		{"single is never walked", realIP, "198.51.100.9\n10.0.0.3", "10.0.0.3"},
		{"CloudFront IPv4", cloudFront, "203.0.113.7:4321", "203.0.113.7"},
		{"CloudFront IPv6", cloudFront, "2001:db8::9:4321", "2001:db8::9"},
		{"CloudFront without a port", cloudFront, "203.0.113.7", proxy},
	} {
		t.Run(c.name, func(t *testing.T) {
			lines := strings.Split(c.lines, "\n")
			assert.Equal(t, c.want, clientKey(t, c.header, proxy+":80", lines...))
			assert.Equal(t, "192.0.2.1", clientKey(t, c.header, "192.0.2.1:80", lines...), "from an untrusted peer")
		})
	}
}

func TestIPv4InsideIPv6(t *testing.T) {
	for _, text := range []string{
		"::ffff:203.0.113.7", "::ffff:cb00:7107", "0:0:0:0:0:FFFF:CB00:7107", "::cb00:7107", "::ffff:0:cb00:7107",
		"64:ff9b::cb00:7107", "64:ff9b:1:5::203.0.113.7", "2002:cb00:7107:9::1", "2001:0:4136:e378:8000:63bf:34ff:8ef8",
	} {
		assert.Equal(t, "203.0.113.7", clientKey(t, xff, text), text)
	}
	for _, text := range []string{"::1", "2001:db8::cb00:7107", "2001:db8::ffff:cb00:7107", "2001:db8::5efe:cb00:7107"} {
		assert.Equal(t, text, clientKey(t, xff, text), "the owner of a /64 chooses its low bits")
	}
}

func TestTrustedEntries(t *testing.T) {
	for entry, peer := range map[string]string{
		"10.0.0.1": "10.0.0.1:1", "10.1.2.3/8": "[::ffff:10.9.9.9]:1", "::ffff:10.0.0.0/104": "10.9.9.9",
		"::ffff:10.0.0.1": "10.0.0.1", "fe80::1%eth0": "[fe80::1%eth1]:1", "fd00::/8": "fd12::1", "unix": "@",
	} {
		proxies, err := NewProxies([]string{entry}, "")
		require.NoError(t, err)
		address, _ := Parse(peer)
		assert.True(t, proxies.Trusts(address), entry)
		stranger, _ := Parse("192.0.2.1")
		assert.False(t, proxies.Trusts(stranger), entry)
	}
	for _, entry := range []string{"", "*", "lb.internal", "10.0.0.0/33", "10.0.0.1:80", "10.0.0.1,10.0.0.2"} {
		_, err := NewProxies([]string{entry}, "")
		assert.ErrorContains(t, err, `"`+entry+`"`)
	}
	_, err := NewProxies(nil, "X-Real-IP, X-Forwarded-For")
	assert.ErrorContains(t, err, "ClientIPHeader")
}

func TestAZoneSwallowsNothing(t *testing.T) {
	for _, entry := range []string{
		"fe80::1%eth0/64", "fe80::/64%eth0", "[fe80::1%eth0]/64", "[fe80::1%eth0/64]:80", "fe80::1%eth0,10.0.0.1", "fe80::1%eth0 fe80::2",
	} {
		_, err := NewProxies([]string{entry}, "")
		assert.ErrorIs(t, err, ErrZone, entry)
		_, err = ParseClients(entry)
		assert.ErrorIs(t, err, ErrZone, entry)
	}
	_, err := ParseClients(" [fe80::1%eth0]:80 ")
	assert.NoError(t, err)
	_, err = ParseClients("50%/off")
	assert.NotErrorIs(t, err, ErrZone)
}

// Whatever a caller sends, the hop that the proxy adds after it names the client.
func FuzzCallerCannotChooseItsAddress(f *testing.F) {
	for _, seed := range []string{"", "198.51.100.9", "10.0.0.2,", `for="`, `for=1.1.1.1;x="\`, `\"`, "[::1]:", "::1%,"} {
		f.Add(seed)
	}
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	f.Fuzz(func(t *testing.T, sent string) {
		for header, hop := range map[string]string{
			xff: "203.0.113.7", realIP: "203.0.113.7", cloudFront: "203.0.113.7:1",
			forwarded: `for=203.0.113.7;host="` + quote.Replace(sent[:min(len(sent), 500)]) + `"`,
		} {
			assert.Equal(t, "203.0.113.7", clientKey(t, header, proxy, sent+", "+hop), header)
			assert.Equal(t, "203.0.113.7", clientKey(t, header, proxy, sent, hop), header)
		}
	})
}

func FuzzAnyHeaderGivesACanonicalAddress(f *testing.F) {
	for _, seed := range []string{"1.2.3.4:5", "[::ffff:1.2.3.4%z]:_x", `for="[2001:db8::1]";a=b`, "::9:4321", `";,\`, "["} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		for _, header := range []string{xff, forwarded, realIP, cloudFront} {
			key := clientKey(t, header, proxy, line)
			address, ok := Parse(key)
			require.True(t, ok, key)
			assert.Equal(t, key, address.Origin().String())
		}
	})
}
