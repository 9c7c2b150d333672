package adaptertest

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
)

// slack is how many seconds a slow machine may take off a wait. Package gate tests the exact figures.
const slack = 60

func (r reply) number(name string) int64 {
	r.t.Helper()
	n, err := strconv.ParseInt(r.header.Get(name), 10, 64)
	require.NoError(r.t, err, name)
	return n
}

var answerBehaviours = []behaviour{
	{"a refusal", func(s *scene) {
		s.serve(App{Router: rules(hourly("ip", 1))})
		first := s.get("/open").is(200)
		assert.InDelta(s, time.Now().Unix()+3600, first.number("X-RateLimit-Reset"), slack)

		refusal := s.get("/open").is(429).shows("1", "0").has(CORSHeader, "*").
			has("Content-Type", "application/problem+json").
			has("X-RateLimit-Reset", first.header.Get("X-RateLimit-Reset"))
		assert.InDelta(s, 3600, refusal.number("Retry-After"), slack)
		assert.JSONEq(s, `{
			"type": "https://iana.org/assignments/http-problem-types#quota-exceeded",
			"title": "Too Many Requests", "status": 429,
			"detail": "The rate limit is used up. Try again later.", "violated-policies": ["ip"]
		}`, refusal.body)

		head, err := s.send(http.MethodHead, "/open")
		require.NoError(s, err)
		assert.Empty(s, head.is(429).shows("1", "0").body)
		assert.EqualValues(s, 1, s.handled.Load())
	}},
	{"the framework's logger sees the 429", func(s *scene) {
		s.serve(App{Route: rules(hourly("none", 0))})
		s.get("/api/items/1").is(429)
		logged := regexp.MustCompile(`(\s|status=)429\s`).MatchString
		assert.Eventually(s, func() bool { return slices.ContainsFunc(s.accessLog.all(), logged) },
			30*time.Second, time.Millisecond)
	}},
	{"stacked middlewares show the tightest limit", func(s *scene) {
		s.serve(App{Router: rules(hourly("outer", 10)), Group: rules(hourly("middle", 3)), Route: rules(hourly("inner", 20))})
		s.get("/api/items/1").is(200).shows("3", "2")
		s.get("/open").is(200).shows("10", "8")
	}},
	{"an inner refusal describes its own limit, once", func(s *scene) {
		inner := hourly("inner", 5)
		inner.Cost = costFromQuery
		s.serve(App{Router: rules(hourly("outer", 2)), Route: rules(inner)})
		s.get("/api/items/1?cost=1").is(200).shows("2", "1")
		assert.Contains(s, s.get("/api/items/1?cost=5").is(429).shows("5", "4").body, `["inner"]`)
	}},
	{"Reset as a delta", func(s *scene) {
		s.config.Headers = gate.XRateLimitDelta
		s.serve(App{Router: rules(hourly("ip", 2))})
		s.get("/open").is(200).shows("2", "1").has("X-RateLimit-Reset", "3600")
	}},
	{"the IETF fields", func(s *scene) {
		s.config.Headers = gate.IETFDraft10
		s.serve(App{Router: rules(hourly("outer", 9)), Group: rules(hourly("api", 1))})
		s.get("/api/list").is(200).has("X-RateLimit-Limit").
			has("RateLimit-Policy", `"api";q=1;w=3600, "outer";q=9;w=3600`).has("RateLimit", `"api";r=0;t=3600, "outer";r=8;t=3600`)
		refusal := s.get("/api/list").is(429)
		assert.Regexp(s, `^"api";r=0;t=`+refusal.header.Get("Retry-After")+`, "outer";r=7;t=\d+$`, refusal.header.Get("RateLimit"))
	}},
	{"no headers but Retry-After", func(s *scene) {
		s.config.Headers = gate.NoHeaders
		s.serve(App{Router: rules(hourly("ip", 1))})
		s.get("/open").is(200).showsNoQuota()
		assert.InDelta(s, 3600, s.get("/open").is(429).showsNoQuota().number("Retry-After"), slack)
	}},
	{"the user's own refusal", func(s *scene) {
		s.config.Refusal = func(r keyfunc.Request, d core.Decision) gate.Response {
			return gate.Response{
				Status: http.StatusPaymentRequired,
				Header: http.Header{
					"content-type": {"text/html"}, "Link": {"</plans>", "</help>"}, "Retry-After": nil,
					"X-Echo": {r.Query("echo")},
				},
				Body: []byte(d.Name + " at " + r.Path()),
			}
		}
		s.serve(App{Router: rules(hourly("ip", 1))})
		s.get("/open").is(200).has("Link")
		refusal := s.get("/open?echo=a%0D%0AX-Split:%20b").is(402).shows("1", "0").has("Retry-After").
			has("Content-Type", "text/html").has("Link", "</plans>", "</help>").has("X-Split")
		assert.Equal(s, "ip at /open", refusal.body)
	}},
}
