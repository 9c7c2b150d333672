//go:build soak

package core_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// Here Redis is really out of CPU. A slowed-down rate would not do that, so only the soak has this test.
func TestCalmUnderMoreThanRedisCanServe(t *testing.T) {
	const perSecond, length = 3000, 4 * time.Second
	for name, policy := range builtInPolicies {
		t.Run(name, func(t *testing.T) {
			l := openWatched(t, core.Config{Redis: redistest.Start(t).Client(), OnFailure: policy})
			l.recovers(tenAnHour)
			// A short period keeps the local logs small, so that the heap shows the queue.
			checks := heavyChecks(core.SlidingLog(1_000_000, time.Second))
			before := heap()
			nearTheEnd := make(chan int, 1)
			time.AfterFunc(length*3/4, func() { nearTheEnd <- heap() })

			var all outcomes
			var got overflow
			offerLoad(perSecond, length, func(int) { got.add(all.allow(l, checks...)) })

			grown := <-nearTheEnd - before
			t.Logf("%v; the heap grew by %d MB", &all, grown>>20)
			got.assertHandled(t, l, policy)
			assert.Less(t, all.byPolicy, all.calls, "Redis still decides what it can")
			assert.LessOrEqual(t, l.logLines(), 2, l.log.String())
			assert.Less(t, grown, 150<<20)
		})
	}
}
