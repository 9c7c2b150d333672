package adaptertest

import (
	"context"
	"net/http"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
)

func isUnauthorized(status int) bool { return status == http.StatusUnauthorized }

// failures counts only 401s.
func failures(n int64) gate.Rule {
	return gate.Rule{Name: "failures", Limit: core.SlidingLog(n, time.Hour), CountIf: isUnauthorized}
}

// watchedFailures returns a rule that counts only 401s, and the statuses that its CountIf is shown.
func watchedFailures() (gate.Rule, *recorder[int]) {
	rule, seen := failures(100), new(recorder[int])
	rule.CountIf = func(status int) bool {
		seen.add(status)
		return isUnauthorized(status)
	}
	return rule, seen
}

// serveWatched serves [watchedFailures]. It returns its counter, and the statuses.
func (s *scene) serveWatched(app App) (core.Check, *recorder[int]) {
	rule, seen := watchedFailures()
	app.Router = rules(rule)
	s.serve(app)
	return rule.Check(loopback), seen
}

func (s *scene) sees(seen *recorder[int], want ...int) {
	s.Helper()
	require.EventuallyWithT(s, func(t *assert.CollectT) { assert.Equal(t, want, seen.all()) }, patience, time.Millisecond)
}

var countIfBehaviours = []behaviour{
	{"CountIf refunds the statuses that do not count", func(s *scene) {
		s.serve(App{Router: rules(failures(2))})
		for range 3 {
			s.get("/open").is(200).shows("2", "1")
			s.get("/open?do=write:404").is(404)
			s.get("/open?do=fail:404").is(404)
		}
		s.get("/open?do=write:401").is(401).shows("2", "1")
		s.get("/open?do=fail:401").is(401).shows("2", "0")
		s.get("/open").is(429)
	}},
	{"CountIf refunds only its own rule", func(s *scene) {
		all, failed := hourly("all", 5), failures(5)
		s.serve(App{Router: rules(all, failed)})
		s.get("/open").is(200)
		assert.EqualValues(s, 1, s.used(all.Check(loopback)))
		assert.Zero(s, s.used(failed.Check(loopback)))
	}},
	{"CountIf sees what the default error handler sends", func(s *scene) {
		counter, seen := s.serveWatched(App{})
		s.get("/open?do=fail:401").is(401)
		s.get("/missing").is(404)
		s.get("/open?do=domain:401").is(500)
		s.sees(seen, 401, 404, 500)
		s.settlesAt(1, counter)
	}},
	{"CountIf sees what the app's error handler sends, and that runs once", func(s *scene) {
		var mapped recorder[int]
		inner := failures(5)
		inner.Name = "inner"
		counter, seen := s.serveWatched(App{Route: rules(inner), MapError: func(err error) int {
			mapped.add(mapDomainError(err))
			return mapDomainError(err)
		}})
		s.get("/api/items/1?do=domain:401").is(401)
		s.get("/api/items/1?do=domain:409").is(409)
		assert.Equal(s, []int{401, 409}, mapped.all())
		s.get("/api/items/1?do=fail:401").is(401)
		assert.Equal(s, []int{401, 409, 401}, seen.all())
		assert.EqualValues(s, 2, s.used(counter))
		assert.EqualValues(s, 2, s.used(inner.Check(loopback)))
	}},
	{"CountIf sees a panic as the client does", func(s *scene) {
		_, seen := s.serveWatched(App{})
		s.get("/open?do=panic").is(500)
		late := s.get("/open?do=write-panic:401") // a framework that buffers can still send a 500
		assert.Equal(s, []int{500, late.status}, seen.all())
	}},
	{"CountIf sees an inner refusal", func(s *scene) {
		counter, seen := s.serveWatched(App{Route: rules(hourly("none", 0))})
		s.get("/api/items/1").is(429)
		assert.Equal(s, []int{429}, seen.all())
		assert.Zero(s, s.used(counter))
	}},
	{"of 50 guesses at once, only the limit reach the handler", func(s *scene) {
		s.serve(App{Router: rules(failures(5))})
		next := s.burst(50, "/open?do=hold:401")
		assert.Equal(s, map[int]int{429: 45}, next(45))
		s.letGo()
		assert.Equal(s, map[int]int{401: 5}, next(5))
		assert.EqualValues(s, 5, s.handled.Load())
	}},
	{"a stream is flushed under CountIf", func(s *scene) {
		counter, seen := s.serveWatched(App{})
		body := s.stream()
		assert.EqualValues(s, 1, s.used(counter))
		s.finish(body)
		s.settlesAt(0, counter)
		s.sees(seen, 200)
	}},
	{"an upgrade works under CountIf", func(s *scene) {
		counter, seen := s.serveWatched(App{})
		require.NoError(s, s.upgrade().Close())
		s.settlesAt(0, counter)
		assert.Subset(s, []int{101, 200}, seen.all(), "Gin and Echo do not see what is written to a hijacked connection")
	}},
}

func lockout() gate.Rule {
	rule := failures(2)
	rule.Limit = core.SlidingLog(2, 10*time.Minute).WithLockout(time.Hour)
	return rule
}

var lockoutBehaviours = []behaviour{
	{"a lockout outlasts the window, and Retry-After says so", func(s *scene) {
		s.serve(App{Router: rules(lockout())})
		s.get("/open?do=fail:401").is(401)
		s.get("/open?do=fail:401").is(401).has("Retry-After")
		assert.InDelta(s, 3600, s.get("/open").is(429).shows("2", "0").number("Retry-After"), slack)
	}},
	{"a refunded request starts no lockout", func(s *scene) {
		s.serve(App{Router: rules(lockout())})
		s.get("/open?do=fail:401").is(401)
		s.get("/open").is(200)
		s.get("/open?do=fail:404").is(404)
		s.get("/open?do=fail:401").is(401)
		s.get("/open").is(429)
	}},
	{"a handler resets one rule, and its lockout", func(s *scene) {
		account, ip := lockout(), hourly("ip", 9)
		account.CountIf = nil // so that no refund helps
		s.serve(App{Router: rules(account), Group: rules(ip), Handler: func(ctx context.Context, do string) Action {
			if do == "reset" {
				assert.NoError(s, gate.From(ctx).Reset(ctx, account.Name))
				assert.ErrorContains(s, gate.From(ctx).Reset(ctx, "typo"), `"typo"`)
			}
			return say("ok")
		}})
		s.get("/api/list").is(200)
		s.get("/api/list?do=reset").is(200).shows("2", "0")
		s.get("/api/list").is(200).shows("2", "1")
		assert.EqualValues(s, 3, s.used(ip.Check(loopback)))
	}},
}
