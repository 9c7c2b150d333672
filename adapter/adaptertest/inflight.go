package adaptertest

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
)

func slots(n int64) gate.Rule { return gate.Rule{Name: "slots", Limit: core.InFlight(n)} }

var inFlightBehaviours = []behaviour{
	{"InFlight admits n at once, and frees them on return", func(s *scene) {
		s.serve(App{Router: rules(slots(3))})
		next := s.burst(10, "/open?do=hold:200")
		assert.Equal(s, map[int]int{429: 7}, next(7))
		s.get("/open").is(429).shows("3", "0").has("Retry-After", "1")
		s.letGo()
		assert.Equal(s, map[int]int{200: 3}, next(3))
		s.get("/open").is(200).shows("3", "2")
	}},
	{"a slot is freed after an error, a panic and an inner refusal", func(s *scene) {
		s.serve(App{Router: rules(slots(1)), Route: rules(hourly("none", 0))})
		s.get("/open?do=fail:404").is(404)
		s.get("/open?do=domain:409").is(500)
		s.get("/open?do=panic").is(500)
		assert.Contains(s, s.get("/api/items/1").is(429).body, `["none"]`)
		s.get("/open").is(200)
	}},
	{"a request that another rule refuses takes no slot", func(s *scene) {
		s.serve(App{Router: rules(slots(1), hourly("none", 0))})
		s.get("/open").is(429)
		assert.Zero(s, s.used(slots(1).Check(loopback)))
	}},
	{"a slot is held through a stream", func(s *scene) {
		s.serve(App{Router: rules(slots(1))})
		body := s.stream()
		s.get("/open").is(429)
		s.finish(body)
		s.settlesAt(0, slots(1).Check(loopback))
	}},
	{"a slot is freed when the client hangs up", func(s *scene) {
		s.serve(App{Router: rules(slots(1))})
		body := s.stream()
		assert.EqualValues(s, 1, s.used(slots(1).Check(loopback)))
		require.NoError(s, body.Close())
		s.settlesAt(0, slots(1).Check(loopback))
	}},
	{"a slot is held through an upgrade", func(s *scene) {
		s.serve(App{Router: rules(slots(1))})
		conn := s.upgrade()
		s.get("/open").is(429)
		require.NoError(s, conn.Close())
		s.settlesAt(0, slots(1).Check(loopback))
	}},
	{"InFlight in the IETF fields", func(s *scene) {
		s.config.Headers = gate.IETFDraft10
		s.serve(App{Router: rules(slots(4))})
		r := s.get("/open").is(200).has("RateLimit-Policy", `"slots";q=4;qu="concurrent-requests"`)
		assert.Regexp(s, `^"slots";r=3;t=\d+$`, r.header.Get("RateLimit"))
	}},
}

var waitBehaviours = []behaviour{
	{"MaxWait holds a request until there is room", func(s *scene) {
		const per = 100 * time.Millisecond
		s.serve(App{Router: rules(gate.Rule{Name: "paced", Limit: core.TokenBucket(1, per), MaxWait: time.Minute})})
		start := time.Now()
		assert.Equal(s, map[int]int{200: 3}, s.burst(3, "/open")(3))
		assert.Greater(s, time.Since(start), 2*per-time.Millisecond)
	}},
	{"a wait longer than MaxWait is refused at once", func(s *scene) {
		rule := hourly("ip", 1)
		rule.MaxWait = 30 * time.Minute
		s.serve(App{Router: rules(rule)})
		s.get("/open").is(200)
		assert.InDelta(s, 3600, s.get("/open").is(429).number("Retry-After"), slack)
	}},
	{"no more than MaxQueue wait", func(s *scene) {
		rule := hourly("ip", 1)
		rule.MaxWait, rule.MaxQueue = 24*time.Hour, 2
		s.serve(App{Router: rules(rule)})
		s.get("/open").is(200)
		next := s.burst(6, "/open")
		assert.Equal(s, map[int]int{429: 4}, next(4))
		require.NoError(s, s.limiter.Close())
		assert.Equal(s, map[int]int{503: 2}, next(2))
		assert.EqualValues(s, 1, s.handled.Load())
	}},
}
