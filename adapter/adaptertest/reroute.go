package adaptertest

import (
	"context"

	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
)

// serveRerouting serves an app that routes each request twice, the second time as /api/items/1.
func (s *scene) serveRerouting(app App) {
	second := app.Handler
	if second == nil {
		second = s.act
	}
	app.Handler = func(ctx context.Context, do string) Action {
		if s.handled.Load()%2 == 1 {
			return Action{Kind: Reroute, Path: "/api/items/1"}
		}
		assert.NotNil(s, gate.From(ctx))
		return second(ctx, do)
	}
	s.serve(app)
}

var rerouteBehaviours = []behaviour{
	{"a request that is routed again is charged once, and takes one slot", func(s *scene) {
		ip := hourly("ip", 2)
		s.serveRerouting(App{Router: rules(ip), Group: rules(slots(1))})
		for i := range int64(2) {
			s.get("/api/list").is(200)
			s.settlesAt(i+1, ip.Check(loopback))
			s.settlesAt(0, slots(1).Check(loopback))
		}
	}},
	{"the second route adds only the rules that the request has not met", func(s *scene) {
		ip, item := hourly("ip", 9), hourly("item", 1)
		s.serveRerouting(App{Router: rules(ip), Route: rules(ip, item)})
		s.get("/open").is(200).shows("1", "0")
		s.get("/open").is(429)
		assert.EqualValues(s, 2, s.used(ip.Check(loopback)))
	}},
	{"a rule is charged again if the second route gives it another key", func(s *scene) {
		path := hourly("path", 9)
		path.Key = func(r keyfunc.Request) string { return r.Path() }
		s.serveRerouting(App{Router: rules(path)})
		s.get("/open").is(200)
		assert.EqualValues(s, 1, s.used(path.Check("/open")))
		assert.EqualValues(s, 1, s.used(path.Check("/api/items/1")))
	}},
	{"a route can add a cost of its own to a counter", func(s *scene) {
		plain, dear := hourly("ip", 9), hourly("ip", 9)
		dear.Cost = func(keyfunc.Request) int64 { return 5 }
		s.serveRerouting(App{Router: rules(plain), Route: rules(dear)})
		s.get("/open").is(200)
		assert.EqualValues(s, 6, s.used(plain.Check(loopback)))
	}},
	{"the second route's own quota headers give way to ours", func(s *scene) {
		s.serveRerouting(App{Router: rules(hourly("ip", 9)), Handler: relay(false)})
		s.get("/open?do=write").is(200).shows("9", "8")
	}},
	{"CountIf sees the second route's status, once", func(s *scene) {
		rule, seen := watchedFailures()
		s.serveRerouting(App{Router: rules(rule)})
		s.get("/open?do=write:401").is(401)
		s.sees(seen, 401)
		s.settlesAt(1, rule.Check(loopback))
	}},
}
