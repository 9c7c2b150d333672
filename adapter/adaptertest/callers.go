package adaptertest

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
)

func oncePer(key keyfunc.Func) gate.Rule {
	rule := hourly("once", 1)
	rule.Key = key
	return rule
}

var callerBehaviours = []behaviour{
	{"forwarding headers from a stranger are ignored, and logged once", func(s *scene) {
		s.serve(App{Router: rules(oncePer(nil))})
		s.get("/open", "X-Forwarded-For: 203.0.113.1").is(200)
		s.get("/open", "X-Forwarded-For: 203.0.113.2").is(429)
		s.get("/open", "X-Real-IP: 203.0.113.3", "CF-Connecting-IP: 203.0.113.3", "Forwarded: for=203.0.113.3").is(429)
		require.Len(s, s.gateLog.all(), 1)
		assert.Contains(s, s.gateLog.all()[0], "TrustedProxies")
	}},
	{"a trusted proxy names the client", func(s *scene) {
		s.config.TrustedProxies = []string{"127.0.0.1", "10.0.0.0/8"}
		rule := oncePer(nil)
		s.serve(App{Router: rules(rule)})
		s.get("/open", "X-Forwarded-For: 198.51.100.9, 203.0.113.7").is(200)
		s.get("/open", "x-forwarded-for: 198.51.100.1", "x-forwarded-for: 203.0.113.7:1", "x-forwarded-for: 10.0.0.2").is(429)
		s.get("/open", "X-Forwarded-For: ::ffff:cb00:7107").is(429)
		s.get("/open", "X-Forwarded-For: 2001:db8:1:2::1").is(200)
		s.get("/open", "X-Forwarded-For: 2001:db8:1:2::2").is(429)
		s.get("/open", "X-Forwarded-For: junk").is(200)
		s.get("/open", "X-Forwarded-For: other junk").is(429)
		assert.Zero(s, s.remaining(rule.Check("2001:db8:1:2::99")))
		assert.Empty(s, s.gateLog.all())
	}},
	{"only the chosen header is read", func(s *scene) {
		s.config.TrustedProxies, s.config.ClientIPHeader = []string{"127.0.0.1"}, "cf-connecting-ip"
		s.serve(App{Router: rules(oncePer(keyfunc.IP()))})
		s.get("/open", "CF-Connecting-IP: 203.0.113.7", "X-Forwarded-For: 198.51.100.1").is(200)
		s.get("/open", "CF-Connecting-IP: 203.0.113.7", "X-Forwarded-For: 198.51.100.2").is(429)
		s.get("/open", "CF-Connecting-IP: 203.0.113.8").is(200)
	}},
	{"a proxy on a Unix socket can be trusted", func(s *scene) {
		s.config.TrustedProxies, s.unix = []string{"unix"}, socketPath(s)
		s.serve(App{Router: rules(oncePer(nil))})
		s.get("/open", "X-Forwarded-For: 203.0.113.7").is(200)
		s.get("/open", "X-Forwarded-For: 203.0.113.8").is(200)
		s.get("/open", "X-Forwarded-For: 203.0.113.7").is(429)
	}},
	{"a Unix socket is not trusted by default", func(s *scene) {
		s.unix = socketPath(s)
		s.serve(App{Router: rules(oncePer(nil))})
		s.get("/open", "X-Forwarded-For: 203.0.113.7").is(200)
		s.get("/open", "X-Forwarded-For: 203.0.113.8").is(429)
	}},
	{"users are counted apart, and Reset finds them", func(s *scene) {
		rule := oncePer(keyfunc.User(UserKey))
		s.serve(App{Group: rules(rule)})
		s.get("/api/list", UserHeader+": alice").is(200)
		s.get("/api/list", UserHeader+": bobby").is(200)
		s.get("/api/list", UserHeader+": alice").is(429)
		require.NoError(s, s.limiter.Reset(s.Context(), rule.Check("alice")))
		s.get("/api/list", UserHeader+": alice").is(200)
		s.get("/api/list", UserHeader+": bobby").is(429)
	}},
	{"unknown callers are counted by IP, where no ID can reach", func(s *scene) {
		s.config.TrustedProxies = []string{"127.0.0.1"}
		rule := oncePer(keyfunc.User(UserKey))
		s.serve(App{Group: rules(rule)})
		for _, id := range []string{"127.0.0.1", "~127.0.0.1", "~~127.0.0.1"} {
			s.get("/api/list", UserHeader+": "+id).is(200)
			assert.Zero(s, s.remaining(rule.Check(id)), id)
		}
		assert.EqualValues(s, 1, s.remaining(rule.FallbackCheck("127.0.0.1")))
		s.get("/api/list").is(200)
		s.get("/api/list").is(429)
		s.get("/api/list", "X-Forwarded-For: 203.0.113.7").is(200)
		assert.Zero(s, s.remaining(rule.FallbackCheck("127.0.0.1")))
	}},
	{"an API key is one counter, and is never stored", func(s *scene) {
		rule := oncePer(keyfunc.APIKey("Authorization"))
		s.serve(App{Router: rules(rule)})
		s.get("/open", "Authorization: Bearer s3cret").is(200)
		s.get("/open", "authorization: bearer   s3cret").is(429)
		s.get("/open", "Authorization: Bearer another").is(200)
		assert.Zero(s, s.remaining(rule.Check("s3cret")))
		if s.redis != nil {
			keys, err := s.redis.Keys(s.Context(), "*").Result()
			require.NoError(s, err)
			require.NotEmpty(s, keys)
			assert.NotContains(s, strings.Join(keys, " "), "s3cret")
		}
	}},
	{"keys from the route, the query, a cookie and a header", func(s *scene) {
		rule := oncePer(keyfunc.Join(keyfunc.Param("id"), keyfunc.Query("q"), keyfunc.Cookie("c"), keyfunc.Header("x-h")))
		s.serve(App{Route: rules(rule)})
		s.get("/api/items/a?q=b", "Cookie: other=1; c=c", "X-H: d").is(200)
		s.get("/api/items/%61?q=%62&q=z", `cookie: c="c"`, "x-h: d", "x-h: z").is(429)
		s.get("/api/items/%2561?q=b", "Cookie: c=c", "X-H: d").is(200)
		assert.Zero(s, s.remaining(rule.Check("a|b|c|d")))
		assert.Zero(s, s.remaining(rule.Check("%61|b|c|d")))
	}},
	{"a hook may keep what it reads from the request", func(s *scene) {
		var seen recorder[string]
		s.config.OnDecision = func(r keyfunc.Request, _ core.Decision) {
			user, _ := r.Value(UserKey).(string)
			seen.add(r.Method(), r.Path(), r.Param("id"), r.Query("q"), r.Cookie("c"), r.Header(UserHeader), user,
				r.Header("Host"), r.ClientIP().String())
		}
		s.serve(App{Route: rules(hourly("ip", 5))})
		var want []string
		for _, call := range [][2]string{{"PUT", "aaa"}, {"GET", "bbb"}, {"PUT", "ccc"}} {
			method, v := call[0], call[1]
			_, err := s.send(method, "/api/items/"+v+"?q="+v, "Cookie: c="+v, UserHeader+": "+v)
			require.NoError(s, err)
			want = append(want, method, "/api/items/"+v, v, v, v, v, v, "app.test", "127.0.0.1")
		}
		assert.Equal(s, want, seen.all())
	}},
}

// socketPath avoids t.TempDir, whose name can be longer than a socket's may be.
func socketPath(s *scene) string {
	dir, err := os.MkdirTemp("", "headgate")
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, os.RemoveAll(dir)) })
	return filepath.Join(dir, "http.sock")
}
