package core_test

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// Each of these tests runs itself again in a child process, where the limiter
// is. The parent keeps Redis and the link healthy.

var childRedis = flag.String("child-redis", "", "set by a test that runs itself in a child: the address of its Redis")

const childConnected = "the child is connected"

// rerunInChild starts the present test in a process that has one core.
func rerunInChild(t *testing.T, redisAddr string) *redistest.Child {
	t.Helper()
	return redistest.StartChild(t, childConnected,
		"-test.run=^"+t.Name()+"$", "-test.v", "-test.cpu=1", "-test.timeout=2m", "-child-redis="+redisAddr)
}

func assertChildPasses(t *testing.T, child *redistest.Child) {
	t.Helper()
	output := child.Wait()
	t.Log("the child printed:\n" + output)
	assert.True(t, strings.Contains(output, "--- PASS: "+t.Name()), "the child failed")
}

// serveInChild has each of 128 connections ask the limiter and then run handler,
// over and over. Redis must decide every call.
func serveInChild(t *testing.T, length time.Duration, handler func()) *outcomes {
	l := openWatched(t, core.Config{Redis: clientWith(t, &redis.Options{Addr: *childRedis, ReadTimeout: scaled(shortestReadTimeout)})})
	l.recovers(tenAnHour)
	fmt.Println(childConnected)

	var got outcomes
	end := time.Now().Add(length)
	together(128, func(i int) {
		for time.Now().Before(end) {
			got.allow(l, roomyChecks(i)[0])
			handler()
		}
	})
	got.assertAllAdmittedByRedis(t)
	l.assertNoOutage()
	return &got
}

func TestCalmInAStarvedProcess(t *testing.T) {
	if *childRedis != "" {
		serveInChild(t, scaled(1500*time.Millisecond), func() { keepBusy(scaled(5 * time.Millisecond)) })
		return
	}
	// It is not parallel, because the child would starve the other tests too.
	f := startFaulty(t)
	f.Delay(scaled(time.Millisecond))
	assertChildPasses(t, rerunInChild(t, f.Addr))
}

// keepBusy uses the CPU for d.
func keepBusy(d time.Duration) {
	start := time.Now()
	for time.Since(start) < d {
		continue
	}
}

func TestCalmInAFrozenProcess(t *testing.T) {
	frozen := scaled(time.Second)
	if *childRedis != "" {
		got := serveInChild(t, 2*frozen, func() {})
		assert.Greater(t, got.slowest, frozen/2, "no call was under way when the process froze")
		return
	}
	parallelUnlessFullScale(t)
	f := startFaulty(t)
	f.Delay(scaled(20 * time.Millisecond)) // Calls are then nearly always waiting for a reply.
	child := rerunInChild(t, f.Addr)
	time.Sleep(frozen / 2)
	child.Pause()
	time.Sleep(frozen)
	child.Resume()
	assertChildPasses(t, child)
}

// shortestReadTimeout is the default of the oldest go-redis. It is scaled like the pauses, which it must outlast.
const shortestReadTimeout = 3 * time.Second
