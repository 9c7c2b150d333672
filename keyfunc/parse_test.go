package keyfunc_test

import (
	"bytes"
	"context"
	"log"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/keyfunc"
)

var apiKey = keyfunc.APIKey("Authorization")

func defaultLog(t *testing.T) *bytes.Buffer {
	var logged bytes.Buffer
	before := log.Writer()
	log.SetOutput(&logged)
	t.Cleanup(func() { log.SetOutput(before) })
	keyfunc.ForgetWarnings()
	return &logged
}

func prefixed(prefix string, f keyfunc.Func) keyfunc.Func {
	return func(r keyfunc.Request) string {
		if key := f(r); key != "" {
			return prefix + key
		}
		return "anonymous"
	}
}

func TestWrappedAndJoinedFunctionsAgreeWithTheRequest(t *testing.T) {
	logged := defaultLog(t)
	r := keyfunc.NewRequest(request("[2001:db8::1]:1", "Authorization", "Bearer s3cret", "User", `a|b\`))
	for _, c := range []struct {
		f  keyfunc.Func
		id string
	}{
		{func(r keyfunc.Request) string { return apiKey(r) }, "s3cret"},
		{prefixed("v2:", apiKey), "s3cret"},
		{prefixed("s3", apiKey), "s3cret"},
		{prefixed("v2:", prefixed("eu:", keyfunc.IP())), "2001:db8::2"},
		{prefixed("v2:", keyfunc.Global()), ""},
		{keyfunc.Join(prefixed("v2:", apiKey), keyfunc.IP()), "s3cret|2001:db8::2"},
		{prefixed("v2:", keyfunc.Join(keyfunc.Header("User"), apiKey)), `a\|b\\|s3cret`},
	} {
		key := c.f(r)
		assert.Equal(t, key, c.f.Of(c.id))
		assert.Equal(t, key, c.f.Of(key), "a key names itself")
	}
	assert.Equal(t, "anonymous", prefixed("v2:", apiKey).Of("anonymous"))
	assert.Empty(t, logged.String())
}

func TestAFunctionWithSeveralKindsOfKeyTakesTheKeyAndWarnsOnce(t *testing.T) {
	logged := defaultLog(t)
	either := keyfunc.Func(func(r keyfunc.Request) string {
		if key := apiKey(r); key != "" {
			return key
		}
		return r.Header("User")
	})
	assert.Equal(t, keyfunc.Digest("s3cret"), either.Of(keyfunc.Digest("s3cret")))
	assert.Empty(t, logged.String())
	for range 2 {
		assert.Equal(t, "alice", either.Of("alice"))
	}
	assert.Equal(t, 1, strings.Count(logged.String(), "never by a raw API key"))
	assert.NotContains(t, logged.String(), "alice")
}

func TestAFunctionSeesNeitherTheIDNorALiveContext(t *testing.T) {
	own := keyfunc.Func(func(r keyfunc.Request) string {
		assert.ErrorIs(t, r.Context().Err(), context.Canceled)
		assert.NotEqual(t, keyfunc.Digest("s3cret"), apiKey(r))
		assert.False(t, r.ClientIP().IsValid())
		return r.Native().(*http.Request).Host // panics
	})
	assert.Equal(t, keyfunc.Digest("s3cret"), own.Of(keyfunc.Digest("s3cret")))
}

func TestACallerWhoDoesNotFitIsAnError(t *testing.T) {
	for _, c := range []struct {
		f         keyfunc.Func
		id, cause string
		secret    bool
	}{
		{keyfunc.IP(), "s3cret", "not an IP address", false},
		{keyfunc.IP(), "fe80::1%eth0/64", "zone", false},
		{keyfunc.IP(), "2001:db8::/48", "is a range", false},
		{keyfunc.Join(apiKey, keyfunc.IP()), "s3cret", "has 2 parts", true},
		{keyfunc.Join(apiKey, keyfunc.IP()), "s3cret|fe80::1%eth0/64", "zone", true},
		{apiKey, "sha256:s3cret", "hex digits", true},
		{apiKey, "Bearer", "empty", true},
		{keyfunc.User("id"), "", "empty", false},
	} {
		logged := defaultLog(t)
		_, err := c.f.Parse(c.id)
		require.ErrorContains(t, err, c.cause)
		assert.NotContains(t, err.Error(), "s3cret")
		if c.secret {
			assert.Empty(t, c.f.Of(c.id))
			assert.Contains(t, logged.String(), c.cause)
		}
	}
}

func TestAFunctionThatRewritesAnAddressTakesItsOwnKey(t *testing.T) {
	for key, rewrite := range map[string]func(string) string{
		"2001:db8:1:2::": func(k string) string { return strings.TrimSuffix(k, "/64") },
		"192-0-2-1":      func(k string) string { return strings.ReplaceAll(k, ".", "-") },
		"office":         func(k string) string { return strings.Replace(k, "203.0.113.7", "office", 1) },
	} {
		f := keyfunc.Func(func(r keyfunc.Request) string { return rewrite(keyfunc.IP()(r)) })
		assert.Equal(t, key, f.Of(key))
	}
}

func TestStoredKeys(t *testing.T) {
	for key, stored := range map[string]string{"alice": "alice", "~192.0.2.1": "~~192.0.2.1", "~": "~~", "a~": "a~"} {
		assert.Equal(t, stored, keyfunc.StoredKey(key))
		assert.Equal(t, key, keyfunc.CallerKey(stored))
	}
	assert.Equal(t, "~192.0.2.1", keyfunc.FallbackKey("192.0.2.1"))
	assert.Empty(t, keyfunc.CallerKey("~192.0.2.1"))
}
