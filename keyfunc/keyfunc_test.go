package keyfunc_test

import (
	"bytes"
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/hex"
	"encoding/json"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/keyfunc"
)

// request takes its headers as pairs of name and value.
func request(peer string, headers ...string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.RemoteAddr = peer
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	return r
}

func loggedView(t *testing.T, trusted ...string) (func(*http.Request) keyfunc.Request, *bytes.Buffer) {
	t.Helper()
	var log bytes.Buffer
	resolver, err := keyfunc.NewResolver(trusted, "", slog.New(slog.NewTextHandler(&log, nil)))
	require.NoError(t, err)
	return func(r *http.Request) keyfunc.Request { return resolver.Request(keyfunc.HTTPSource{Request: r}) }, &log
}

func TestIPKeys(t *testing.T) {
	v6 := keyfunc.NewRequest(request("[2001:db8:1:2::1]:80"))
	assert.Equal(t, "2001:db8:1:2::/64", keyfunc.IP()(v6))
	assert.Equal(t, "2001:db8:1::/48", keyfunc.IPv6Prefix(48)(v6))
	assert.Equal(t, "2001:db8:1:2::1", keyfunc.IPv6Prefix(128)(v6))
	assert.Equal(t, "2001:db8:1:2::1", v6.ClientIP().String())
	assert.Equal(t, "203.0.113.7", keyfunc.IPv6Prefix(8)(keyfunc.NewRequest(request("203.0.113.7:80"))))
}

func TestOfAgreesWithTheRequestForAnyAddress(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var b [16]byte
		for i := range b {
			b[i] = byte(random.UintN(256))
		}
		ip := netip.AddrFrom16(b)
		if random.UintN(2) == 0 {
			ip = netip.AddrFrom16(netip.AddrFrom4([4]byte(b[:4])).As16())
		}
		f := keyfunc.IPv6Prefix(1 + random.IntN(128))
		key := f(keyfunc.NewRequest(request(netip.AddrPortFrom(ip, 80).String())))
		require.Equal(t, key, f.Of(strings.ToUpper(ip.StringExpanded())))
		require.Equal(t, key, f.Of(key), "a key names itself")
	}
}

func TestOf(t *testing.T) {
	assert.Equal(t, "2001:db8::/64", keyfunc.Func(nil).Of("2001:db8::1"))
	assert.Equal(t, "unix", keyfunc.IP().Of("unix"))
	assert.Equal(t, "global", keyfunc.Global().Of(""))
	assert.Equal(t, "2001:db8::1", keyfunc.User("id").Of("2001:db8::1"))
	digest := keyfunc.Digest("s3cret")
	for _, id := range []string{"s3cret", "s3cret\n", "Bearer s3cret", digest} {
		assert.Equal(t, digest, keyfunc.APIKey("Authorization").Of(id))
	}
	own := keyfunc.Func(func(keyfunc.Request) string { panic("called without a request") })
	assert.Equal(t, "alice", own.Of("alice"))
	assert.Equal(t, "a|2001:db8::/64", keyfunc.Join(own, keyfunc.IP()).Of("a|2001:db8::1"))
}

func TestLikelyProxyMistakesAreLoggedOnce(t *testing.T) {
	for _, c := range []struct {
		trusted   string
		request   *http.Request
		key, hint string
	}{
		{"10.0.0.2", request("10.0.0.1:1", "X-Forwarded-For", "203.0.113.7"), "10.0.0.1", "add it to TrustedProxies"},
		{"10.0.0.1", request("10.0.0.1:1", "X-Real-IP", "203.0.113.7"), "10.0.0.1", "set ClientIPHeader"},
		{"10.0.0.1", request("@", "X-Forwarded-For", "203.0.113.7"), "unix", "Unix socket"},
		{"0.0.0.0/0", request("10.0.0.1:1"), "10.0.0.1", "covers every address"},
		{"unix", request("@", "X-Forwarded-For", "203.0.113.7"), "203.0.113.7", ""},
		{"10.0.0.1", request("10.0.0.1:1"), "10.0.0.1", ""},
	} {
		view, log := loggedView(t, c.trusted)
		for range 3 {
			assert.Equal(t, c.key, keyfunc.IP()(view(c.request)))
		}
		assert.Contains(t, log.String(), c.hint)
		assert.Equal(t, min(len(c.hint), 1), strings.Count(log.String(), "\n"), log.String())
	}
}

func TestOneCredentialIsOneKey(t *testing.T) {
	key := func(header, value string) string {
		return keyfunc.APIKey(header)(keyfunc.NewRequest(request("", header, value)))
	}
	const abc = "sha256:ba7816bf8f01cfea414140de5dae2223"
	for _, value := range []string{"Bearer abc", "bearer abc", "BEARER   abc ", "Token\tabc", "abc"} {
		assert.Equal(t, abc, key("authorization", value), value)
	}
	assert.Equal(t, abc, key("X-API-Key", " abc "))
	assert.Equal(t, key("Authorization", "Basic YTpiYw=="), key("Authorization", "basic YTpiYx=="))
	assert.NotEqual(t, abc, key("Authorization", "Bearer ABC"))
	assert.NotEqual(t, abc, key("X-API-Key", "x abc"), "only Authorization has a scheme")
	assert.NotEqual(t, abc, key("X-API-Key", abc), "a digest read in a log must not spend its owner's quota")
	for _, value := range []string{"", " ", "Bearer", "bearer  "} {
		assert.Empty(t, key("Authorization", value), value)
	}
}

type (
	contextKey struct{}
	name       string
	serial     uint16
	uuid       [2]byte
	wrapped    struct{ id uuid }
	account    struct{ ID, Name string }
	nullInt    struct{ sql.NullInt64 }
	session    struct {
		Token string
		Valid bool
	}
	uuidColumn struct {
		Bytes [2]byte
		Valid bool
	}
)

func (c uuidColumn) Value() (driver.Value, error) { return uuid(c.Bytes).String(), nil }

func (name) String() string      { return "redacted" }
func (u uuid) String() string    { return hex.EncodeToString(u[:]) }
func (w wrapped) String() string { return w.id.String() }
func (a account) String() string { return a.Name }

func withUser(value any) *http.Request {
	return request("").WithContext(context.WithValue(context.Background(), contextKey{}, value))
}

func TestUserIDs(t *testing.T) {
	view, log := loggedView(t)
	for _, c := range []struct {
		value any
		want  string
	}{
		{"alice", "alice"}, {name("bob"), "bob"}, {new("carol"), "carol"}, {0, "0"}, {int8(-3), "-3"},
		{uint64(1 << 63), "9223372036854775808"}, {new(serial(7)), "7"},
		{uuid{1, 2}, "0102"}, {&uuid{1, 2}, "0102"}, {wrapped{uuid{1, 2}}, "0102"},
		{nil, ""}, {"", ""}, {(*uuid)(nil), ""}, {(*int)(nil), ""},
		{42.0, "42"}, {float32(42), "42"}, {new(-42.0), "-42"}, {math.Copysign(0, -1), "0"},
		{float64(1<<53 - 1), "9007199254740991"}, {float32(1<<24 - 1), "16777215"},
		{json.Number("42"), "42"}, {json.Number("42.0"), "42"}, {json.Number("-4.2E2"), "-420"}, {json.Number("0.0"), "0"},
		{json.Number("123456789012345678901"), "123456789012345678901"},
		{sql.NullInt64{Int64: 42, Valid: true}, "42"}, {&sql.NullInt16{Valid: true}, "0"},
		{sql.NullString{String: "alice", Valid: true}, "alice"}, {sql.NullFloat64{Float64: 42, Valid: true}, "42"},
		{sql.Null[uint64]{V: 1 << 63, Valid: true}, "9223372036854775808"}, {sql.Null[uuid]{V: uuid{1, 2}, Valid: true}, "0102"},
		{nullInt{sql.NullInt64{Int64: 42, Valid: true}}, "42"}, {uuidColumn{[2]byte{1, 2}, true}, "0102"},
		{sql.NullInt64{Int64: 42}, ""}, {sql.Null[string]{V: "alice"}, ""}, {nullInt{}, ""}, {uuidColumn{}, ""},
	} {
		assert.Equal(t, c.want, keyfunc.User(contextKey{})(view(withUser(c.value))), "%#v", c.value)
	}
	assert.Empty(t, log.String())
}

func TestAValueThatIsNoIDIsUnknownAndLoggedOnce(t *testing.T) {
	for _, value := range []any{
		true, &account{"1", "private"}, map[string]string{"sub": "private"}, [2]byte{}, session{"private", true},
		7.5, math.NaN(), math.Inf(1), float64(1 << 53), float64(-1 << 53), float32(1 << 24),
		json.Number("7.5"), json.Number("1e16"), json.Number("7.00000000000000000001"), json.Number("1e-999"), json.Number("private"),
		sql.NullBool{Valid: true}, sql.NullTime{Valid: true}, sql.NullFloat64{Float64: 7.5, Valid: true},
		sql.Null[float32]{V: 1 << 24, Valid: true}, sql.Null[account]{V: account{"1", "private"}, Valid: true},
	} {
		view, log := loggedView(t)
		for range 3 {
			assert.Empty(t, keyfunc.User(contextKey{})(view(withUser(value))))
		}
		assert.Equal(t, 1, strings.Count(log.String(), "fix="), "%T", value)
		assert.NotContains(t, log.String(), "private")
	}
}

func TestJoinNeverGivesDifferentPartsOneKey(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	word := func() string {
		b := make([]byte, random.IntN(4))
		for i := range b {
			b[i] = `a|\`[random.IntN(3)]
		}
		return string(b)
	}
	join := keyfunc.Join(keyfunc.Header("A"), keyfunc.Header("B"))
	seen := map[string][2]string{}
	for range 5000 {
		parts := [2]string{word(), word()}
		key := join(keyfunc.NewRequest(request("", "A", parts[0], "B", parts[1])))
		require.Equal(t, parts[0] == "" || parts[1] == "", key == "", "unknown exactly if a part is")
		if earlier, ok := seen[key]; ok && key != "" {
			require.Equal(t, earlier, parts)
		}
		seen[key] = parts
	}
}

func TestBadArgumentsPanicAtSetUp(t *testing.T) {
	assert.PanicsWithValue(t, "headgate: keyfunc.APIKey needs a name", func() { keyfunc.APIKey("") })
	assert.Panics(t, func() { keyfunc.IPv6Prefix(0) })
	assert.Panics(t, func() { keyfunc.IPv6Prefix(129) })
	assert.Panics(t, func() { keyfunc.Join() })
	assert.Panics(t, func() { keyfunc.Join(keyfunc.IP(), nil) })
	assert.Panics(t, func() { keyfunc.User(nil) })
	assert.Panics(t, func() { keyfunc.User([]byte("id")) })
}
