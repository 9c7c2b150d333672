package core_test

import (
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

func TestCalmThroughShortStalls(t *testing.T) {
	parallelUnlessFullScale(t)
	const stall, pause = 150 * time.Millisecond, 400 * time.Millisecond
	server := redistest.Start(t)
	l := openWatched(t, core.Config{Redis: server.Client(), OnFailure: core.FailOpen})
	l.recovers(tenAnHour)

	var got outcomes
	var load sync.WaitGroup
	defer load.Wait()
	load.Go(func() {
		offerLoad(scaledRate(7000), scaled(3*stall+4*pause), func(i int) { got.allow(l, roomyChecks(i)...) })
	})
	for range 3 {
		time.Sleep(scaled(pause))
		server.Pause()
		time.Sleep(scaled(stall))
		server.Resume()
	}
	load.Wait()

	got.assertAllAdmittedByRedis(t)
	assert.Greater(t, got.slowest, scaled(stall)/2, "no call met a stall")
	assert.EqualValues(t, got.calls, l.peek(roomyChecks(0)[2]).Used, "each call is charged once")
	l.assertNoOutage()
}

func TestCalmWhenFirstRequestsComeAtOnce(t *testing.T) {
	parallelUnlessFullScale(t)
	f := startFaulty(t)
	f.Delay(scaled(10 * time.Millisecond))
	// The burst is a count and not a rate, so it keeps its size. Starting it takes
	// long under the race detector, and the ordinary run allows for that.
	cfg := core.Config{Redis: f.client, OnFailure: core.FailOpen}
	if !fullScale {
		cfg.Timeout = 2 * scaled(defaultTimeout)
	}
	l := openWatched(t, cfg)

	var got outcomes
	together(2000, func(i int) { got.allow(l, roomyChecks(i)...) })

	got.assertAllAdmittedByRedis(t)
	l.assertNoOutage()
}

// overSlowLink sends requests through a cold limiter for 3 s, and then for a
// while more. It checks that nobody is refused, and returns the later answers.
func overSlowLink(t *testing.T, l watched, perSecond, checks int) *outcomes {
	t.Helper()
	settling, measured := scaled(3*time.Second), 2*time.Second
	if fullScale {
		measured = 12 * time.Second
	}
	rate := scaledRate(perSecond)
	var early, late outcomes
	offerLoad(rate, settling+measured, func(i int) {
		got := &late
		if i < rate*int(settling.Seconds()) {
			got = &early
		}
		got.allow(l, roomyChecks(i)[:checks]...)
	})
	t.Log("while settling:", &early)
	t.Log("afterwards:", &late)
	t.Logf("the breaker opened %d times, and the log has %d lines", l.opened.Load(), l.logLines())
	assert.Zero(t, early.refused+late.refused, "callers with room that were refused")
	return &late
}

func TestCalmOverA100msLink(t *testing.T) {
	parallelUnlessFullScale(t)
	for name, contextTimeouts := range map[string]bool{"default options": false, "ContextTimeoutEnabled": true} {
		t.Run(name, func(t *testing.T) {
			parallelUnlessFullScale(t)
			f := startFaulty(t)
			f.Delay(scaled(100 * time.Millisecond))
			client := clientWith(t, &redis.Options{Addr: f.Addr, ContextTimeoutEnabled: contextTimeouts})
			l := openWatched(t, core.Config{Redis: client})

			assert.GreaterOrEqual(t, overSlowLink(t, l, 7000, 3).shareByRedis(), 0.99)
		})
	}
}

// One round trip fits in the timeout, but two do not.
func TestCalmOverA150msLink(t *testing.T) {
	parallelUnlessFullScale(t)
	f := startFaulty(t)
	f.Delay(scaled(150 * time.Millisecond))
	l := openWatched(t, core.Config{Redis: f.client})

	assert.GreaterOrEqual(t, overSlowLink(t, l, 1000, 1).shareByRedis(), 0.95)
	assert.LessOrEqual(t, l.opened.Load(), int64(1), "times that the breaker opened")
	if fullScale {
		assert.LessOrEqual(t, l.logLines(), 1, l.log.String())
	} else {
		// Connecting is slowed down and the log's delay is not, so the start and the end may get a line each.
		assert.LessOrEqual(t, l.logLines(), 2, l.log.String())
	}
}
