package adaptertest

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/keyfunc"
)

// monthly returns a quota whose period began an hour ago, so that it cannot turn during a test.
func monthly(n int64) (rule gate.Rule, start, end time.Time) {
	limit := core.Quota(n, core.Month).AnchoredAt(time.Now().Add(-time.Hour).Truncate(time.Second))
	start, end = limit.PeriodAt(time.Now())
	return gate.Rule{Name: "monthly", Key: keyfunc.User(UserKey), Limit: limit}, start, end
}

const alice, bob = UserHeader + ": alice", UserHeader + ": bob"

var quotaBehaviours = []behaviour{
	{"a quota resets when its period ends", func(s *scene) {
		rule, _, end := monthly(2)
		s.serve(App{Group: rules(rule)})
		reset := strconv.FormatInt(end.Unix(), 10)
		s.get("/api/list", alice).is(200).shows("2", "1").has("X-RateLimit-Reset", reset)
		s.get("/api/list", alice).is(200).shows("2", "0")
		refusal := s.get("/api/list", alice).is(429).shows("2", "0").has("X-RateLimit-Reset", reset)
		assert.InDelta(s, time.Until(end).Seconds(), refusal.number("Retry-After"), slack)
		s.get("/api/list", bob).is(200).shows("2", "1")
	}},
	{"a quota's IETF window is the length of this period", func(s *scene) {
		rule, start, end := monthly(1)
		s.config.Headers = gate.IETFDraft10
		s.serve(App{Group: rules(rule)})
		policy := fmt.Sprintf(`"monthly";q=1;w=%d`, end.Unix()-start.Unix())
		s.get("/api/list", alice).is(200).has("RateLimit-Policy", policy)
		refusal := s.get("/api/list", alice).is(429).has("RateLimit-Policy", policy)
		refusal.has("RateLimit", `"monthly";r=0;t=`+refusal.header.Get("Retry-After"))
	}},
	{"a quota's overage lets requests pass, and is in no header", func(s *scene) {
		rule, _, end := monthly(2)
		rule.Limit = rule.Limit.WithOverage(2)
		s.serve(App{Group: rules(rule)})
		s.get("/api/list", alice).is(200).shows("2", "1")
		for range 3 {
			s.get("/api/list", alice).is(200).shows("2", "0").has("Retry-After")
		}
		refusal := s.get("/api/list", alice).is(429).shows("2", "0")
		assert.InDelta(s, time.Until(end).Seconds(), refusal.number("Retry-After"), slack)
	}},
	{"a quota's overage is in no IETF header", func(s *scene) {
		rule, start, end := monthly(1)
		rule.Limit = rule.Limit.WithOverage(5)
		s.config.Headers = gate.IETFDraft10
		s.serve(App{Group: rules(rule)})
		for range 2 {
			r := s.get("/api/list", alice).is(200).has("RateLimit-Policy", fmt.Sprintf(`"monthly";q=1;w=%d`, end.Unix()-start.Unix()))
			assert.Contains(s, r.header.Get("RateLimit"), ";r=0;")
		}
	}},
}

// standing is the figures of a usage entry.
type standing struct {
	Used       int64     `json:"used"`
	ResetAt    time.Time `json:"reset_at"`
	ResetAfter int64     `json:"reset_after"`
	RetryAfter int64     `json:"retry_after"`
	LockedOut  bool      `json:"locked_out"`

	Limit, Overage int64
	PeriodStart    time.Time `json:"period_start"`
	PeriodEnd      time.Time `json:"period_end"`
}

func (r reply) standings(n int) []standing {
	r.t.Helper()
	var usage struct{ Limits []standing }
	require.NoError(r.t, json.Unmarshal([]byte(r.is(200).body), &usage))
	require.Len(r.t, usage.Limits, n)
	return usage.Limits
}

var usageBehaviours = []behaviour{
	{"usage shows callers their own quota, and spends none", func(s *scene) {
		rule, start, end := monthly(5)
		s.serve(App{Route: rules(rule), Usage: rules(rule)})
		s.get("/api/items/1", alice).is(200)
		for range 2 {
			for caller, used := range map[string]int{alice: 1, bob: 0} {
				r := s.get("/api/usage", caller).has("Content-Type", "application/json").has("Cache-Control", "no-store")
				after := r.standings(1)[0].ResetAfter
				assert.InDelta(s, time.Until(end).Seconds(), after, slack)
				assert.JSONEq(s, fmt.Sprintf(`{"limits": [{
					"name": "monthly", "policy": %q, "limit": 5, "used": %d, "remaining": %d, "reset_after": %d,
					"period_start": %q, "period_end": %q, "reset_at": %[6]q
				}]}`, rule.Limit, used, 5-used, after, start.Format(time.RFC3339), end.Format(time.RFC3339)), r.body)
			}
		}
	}},
	{"usage shows what is used beyond the plan", func(s *scene) {
		rule, _, _ := monthly(2)
		rule.Limit = rule.Limit.WithOverage(2)
		s.serve(App{Route: rules(rule), Usage: rules(rule)})
		for i, overage := range []int64{0, 0, 1, 2} {
			s.get("/api/items/1", alice).is(200)
			usage := s.get("/api/usage", alice).standings(1)[0]
			assert.EqualValues(s, 2, usage.Limit)
			assert.EqualValues(s, i+1, usage.Used)
			assert.Equal(s, overage, usage.Overage)
			assert.Equal(s, overage == 2, usage.RetryAfter > 0)
		}
	}},
	{"usage shows the period that a moved anchor carries the count to", func(s *scene) {
		const day = 24 * time.Hour
		now := time.Now().Truncate(time.Second)
		weekly := func(anchor time.Time) gate.Rule {
			return gate.Rule{Name: "weekly", Limit: core.Quota(1, core.Week).AnchoredAt(anchor)}
		}
		// The old end is in 6 days. Of the new boundaries, in 1 day and in 8, the later is nearer to it.
		s.serve(App{Route: rules(weekly(now.Add(6 * day))), Usage: rules(weekly(now.Add(day)))})
		s.get("/api/items/1").is(200)
		usage, end := s.get("/api/usage").standings(1)[0], now.Add(8*day)
		assert.EqualValues(s, 1, usage.Used)
		assert.True(s, usage.PeriodStart.Before(now))
		assert.WithinDuration(s, end, usage.PeriodEnd, 0)
		assert.WithinDuration(s, end, usage.ResetAt, 0)
		assert.InDelta(s, time.Until(end).Seconds(), usage.RetryAfter, slack)
	}},
	{"usage shows a lockout and the slots in use", func(s *scene) {
		s.serve(App{Router: rules(slots(5)), Route: rules(lockout()), Usage: rules(lockout(), slots(5))})
		s.get("/api/items/1?do=write:401").is(401)
		s.get("/api/items/1?do=write:401").is(401)
		usage := s.get("/api/usage").standings(2)
		assert.True(s, usage[0].LockedOut)
		assert.InDelta(s, 3600, usage[0].RetryAfter, slack)
		assert.WithinDuration(s, time.Now().Add(time.Hour), usage[0].ResetAt, slack*time.Second)
		assert.EqualValues(s, 1, usage[1].Used, "the request's own slot")
	}},
	{"usage hides shadow rules, and gives an unlimited one no figures", func(s *scene) {
		s.serve(App{Usage: rules(
			gate.Rule{Name: "trial", Limit: core.FixedWindow(1, time.Hour).Shadow()},
			gate.Rule{Name: "staff", Limit: core.Unlimited()},
		)})
		assert.JSONEq(s, `{"limits": [{"name": "staff", "policy": "unlimited", "unlimited": true}]}`, s.get("/api/usage").is(200).body)
	}},
}
