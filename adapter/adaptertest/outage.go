package adaptertest

import (
	"net/http"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
)

func failing(name string, policy core.FailurePolicy) []gate.Rule {
	rule := hourly(name, 2)
	rule.OnFailure = policy
	return rules(rule)
}

func (s *scene) serveInOutage(app App) {
	s.outage = true
	s.serve(app)
}

var outageBehaviours = []behaviour{
	{"by default it counts in the process", func(s *scene) {
		s.serveInOutage(App{Router: failing("ip", nil)})
		s.get("/open").is(200).shows("2", "1")
		s.get("/open").is(200).shows("2", "0")
		s.get("/open").is(429).shows("2", "0")
	}},
	{"failing open invents no headers, and the hook and the log know", func(s *scene) {
		var degraded recorder[bool]
		s.config.OnDecision = func(_ keyfunc.Request, d core.Decision) { degraded.add(d.StoreErr != nil) }
		s.serveInOutage(App{Router: failing("ip", core.FailOpen)})
		for range 8 {
			s.get("/open").is(200).showsNoQuota().has("Retry-After")
		}
		assert.Len(s, degraded.all(), 8)
		assert.NotContains(s, degraded.all(), false)
		assert.Eventually(s, func() bool { return len(s.gateLog.all()) > 0 }, 30*time.Second, time.Millisecond)
	}},
	{"failing closed is a 503 that says nothing of Redis", func(s *scene) {
		s.serveInOutage(App{Router: failing("login", core.FailClosed)})
		refusal := s.get("/open").is(503).showsNoQuota().has("Retry-After").has(CORSHeader, "*").
			has("Content-Type", "application/problem+json")
		assert.JSONEq(s, `{
			"type": "https://iana.org/assignments/http-problem-types#temporary-reduced-capacity",
			"title": "Service Unavailable", "status": 503,
			"detail": "The rate limit cannot be checked now. Try again later.", "violated-policies": ["login"]
		}`, refusal.body)
		assert.Zero(s, s.handled.Load())
	}},
	{"an inner 503 drops the outer limit's headers", func(s *scene) {
		s.serveInOutage(App{Router: failing("ip", core.FailLocal), Route: failing("login", core.FailClosed)})
		s.get("/open").is(200).shows("2", "1")
		s.get("/api/items/1").is(503).showsNoQuota()
	}},
	{"usage is a 503 under every policy", func(s *scene) {
		s.serveInOutage(App{Usage: append(failing("local", core.FailLocal), failing("open", core.FailOpen)...)})
		assert.JSONEq(s, `{"title":"Service Unavailable","status":503}`, s.get("/api/usage").is(503).body)
	}},
	{"refunds and slots work in the process", func(s *scene) {
		s.serveInOutage(App{Router: rules(failures(1), slots(1))})
		s.get("/open").is(200)
		s.get("/open?do=write:401").is(401)
		assert.Contains(s, s.get("/open").is(429).body, `["failures"]`)
	}},
	{"preflights and health probes pass while failing closed", func(s *scene) {
		s.config.Skip = func(r keyfunc.Request) bool { return gate.IsPreflight(r) || r.Path() == "/open" }
		s.serveInOutage(App{Router: failing("ip", core.FailClosed)})
		s.get("/open").is(200).showsNoQuota()
		preflight, err := s.send(http.MethodOptions, "/api/list", "Origin: https://a.test", "Access-Control-Request-Method: PUT")
		require.NoError(s, err)
		preflight.is(200)
		plain, err := s.send(http.MethodOptions, "/api/list")
		require.NoError(s, err)
		plain.is(503)
	}},
}
