package adaptertest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
)

func costFromQuery(r keyfunc.Request) int64 {
	cost, _ := strconv.ParseInt(r.Query("cost"), 10, 64) // absent is 0
	return cost
}

var ruleBehaviours = []behaviour{
	{"router middleware covers every route", func(s *scene) {
		s.serve(App{Router: rules(hourly("ip", 2))})
		s.get("/open").is(200).shows("2", "1").has("Retry-After")
		s.get("/api/list").is(200).shows("2", "0").has("Retry-After")
		s.get("/api/items/1").is(429).shows("2", "0")
		assert.EqualValues(s, 2, s.handled.Load())
	}},
	{"group middleware covers its group only", func(s *scene) {
		s.serve(App{Group: rules(hourly("api", 1))})
		s.get("/api/list").is(200).shows("1", "0")
		s.get("/api/items/1").is(429)
		s.get("/open").is(200).showsNoQuota()
	}},
	{"route middleware covers its route only", func(s *scene) {
		s.serve(App{Route: rules(hourly("item", 1))})
		s.get("/api/items/1").is(200).shows("1", "0")
		s.get("/api/items/2").is(429)
		s.get("/api/list").is(200).showsNoQuota()
	}},
	{"concurrent requests get exactly the limit", func(s *scene) {
		s.serve(App{Router: rules(hourly("ip", 25))})
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				for range 8 {
					_, err := s.send(http.MethodGet, "/open")
					assert.NoError(s, err)
				}
			})
		}
		wg.Wait()
		assert.EqualValues(s, 25, s.handled.Load())
	}},
	{"the rules of one middleware are all or nothing", func(s *scene) {
		wide := hourly("wide", 10)
		s.serve(App{Router: rules(wide, hourly("narrow", 3))})
		for i, status := range []int{200, 200, 200, 429, 429} {
			s.get("/open").is(status).shows("3", strconv.Itoa(max(2-i, 0)))
		}
		assert.EqualValues(s, 7, s.remaining(wide.Check("127.0.0.1")))
	}},
	{"costs", func(s *scene) {
		rule := hourly("units", 5)
		rule.Cost = costFromQuery
		s.serve(App{Router: rules(rule)})
		s.get("/open?cost=3").is(200).shows("5", "2")
		assert.NotEmpty(s, s.get("/open?cost=5").is(429).shows("5", "2").header.Get("Retry-After"))
		assert.Contains(s, s.get("/open?cost=6").is(429).has("Retry-After").body, "costs more")
		s.get("/open?cost=0").is(200).shows("5", "1")
		s.get("/open?cost=-1").is(500).showsNoQuota()
		assert.EqualValues(s, 2, s.handled.Load())
	}},
	{"LimitFor picks the plan, and usage carries over", func(s *scene) {
		plans := map[string]core.Limit{
			"free": core.FixedWindow(1, time.Hour), "pro": core.FixedWindow(5, time.Hour), "staff": core.Unlimited(),
		}
		s.serve(App{Router: rules(gate.Rule{Name: "plan", LimitFor: func(r keyfunc.Request) (core.Limit, error) {
			return plans[r.Query("plan")], nil
		}})})
		s.get("/open?plan=free").is(200).shows("1", "0")
		s.get("/open?plan=free").is(429)
		s.get("/open?plan=pro").is(200).shows("5", "3")
		s.get("/open?plan=staff").is(200).showsNoQuota()
		s.get("/open?plan=none").is(500).showsNoQuota()
	}},
	{"a LimitFor error is a 500, logged once and not shown", func(s *scene) {
		other := hourly("other", 5)
		s.serve(App{Router: rules(other, gate.Rule{
			Name: "plan", OnFailure: core.FailOpen,
			LimitFor: func(keyfunc.Request) (core.Limit, error) { return core.Unlimited(), errors.New("db.internal is down") },
		})})
		for range 3 {
			assert.JSONEq(s, `{"title":"Internal Server Error","status":500}`, s.get("/open").is(500).showsNoQuota().body)
		}
		assert.Zero(s, s.handled.Load())
		assert.EqualValues(s, 5, s.remaining(other.Check("127.0.0.1")))
		require.Len(s, s.gateLog.all(), 1)
		assert.Regexp(s, "plan.*db.internal is down", s.gateLog.all()[0])
	}},
	{"a closed limiter lets nothing through", func(s *scene) {
		rule := hourly("ip", 5)
		rule.OnFailure = core.FailOpen
		s.serve(App{Router: rules(rule)})
		require.NoError(s, s.limiter.Close())
		s.get("/open").is(503).showsNoQuota()
		assert.Zero(s, s.handled.Load())
	}},
	{"Skip exempts from one rule", func(s *scene) {
		none := hourly("none", 0)
		none.Skip = func(r keyfunc.Request) bool { return r.Path() == "/open" }
		s.serve(App{Router: rules(none, hourly("ip", 5))})
		s.get("/open").is(200).shows("5", "4")
		s.get("/api/list").is(429)
	}},
	{"a shadow rule is reported, but neither refuses nor shows", func(s *scene) {
		s.serve(App{
			Router: rules(gate.Rule{Name: "trial", Limit: core.FixedWindow(1, time.Hour).Shadow()}),
			Group:  rules(hourly("api", 5)),
			Handler: func(ctx context.Context, _ string) Action {
				d, _ := gate.From(ctx).Rule("trial")
				return say(strconv.FormatBool(!d.ShadowRefused))
			},
		})
		assert.Equal(s, "true", s.get("/open").is(200).showsNoQuota().body)
		assert.Equal(s, "false", s.get("/open").is(200).showsNoQuota().has("Retry-After").body)
		s.get("/api/list").is(200).shows("5", "4")
	}},
	{"a handler reads the decision and each rule's own", func(s *scene) {
		s.serve(App{
			Group: rules(hourly("a", 3), hourly("b", 7)),
			Route: rules(hourly("c", 5)),
			Handler: func(ctx context.Context, _ string) Action {
				result := gate.From(ctx)
				d, found := result.Decision()
				b, _ := result.Rule("b")
				c, hasC := result.Rule("c")
				return say(fmt.Sprintf("%t %s=%d b=%d %t c=%d", found, d.Name, d.Remaining, b.Remaining, hasC, c.Remaining))
			},
		})
		assert.Equal(s, "true a=2 b=6 true c=4", s.get("/api/items/1").body)
		assert.Equal(s, "true a=1 b=5 false c=0", s.get("/api/list").body)
		assert.Equal(s, "false =0 b=0 false c=0", s.get("/open").body)
	}},
	{"the hook sees every decision", func(s *scene) {
		var seen recorder[string]
		s.config.OnDecision = func(r keyfunc.Request, d core.Decision) {
			wide, _ := gate.From(r.Context()).Rule("wide")
			seen.add(fmt.Sprintf("%s %s %t %d", r.Path(), d.Name, d.Allowed, wide.Limit))
		}
		s.serve(App{Group: rules(hourly("api", 1), hourly("wide", 9))})
		s.get("/api/list")
		s.get("/open")
		s.get("/api/items/1")
		assert.Equal(s, []string{"/api/list api true 9", "/api/items/1 api false 9"}, seen.all())
	}},
}
