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
}

// standing is the part of a usage entry that the clock moves.
type standing struct {
	Used       int64     `json:"used"`
	ResetAt    time.Time `json:"reset_at"`
	ResetAfter int64     `json:"reset_after"`
	RetryAfter int64     `json:"retry_after"`
	LockedOut  bool      `json:"locked_out"`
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
