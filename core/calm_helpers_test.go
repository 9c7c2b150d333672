package core_test

import (
	"cmp"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
)

// The TestCalm tests are written with the figures of a real service, and
// `make soak` runs them so, one at a time and on default settings. The ordinary
// run has the race detector and a busy machine against it. There, times are
// four times as long and rates a tenth.

const (
	defaultTimeout = 250 * time.Millisecond

	// logDelay is longer than a failure may wait for its true cause before it is logged.
	logDelay = 3 * time.Second

	// eventually bounds a wait for something that must happen, and poll paces it.
	eventually = 20 * time.Second
	poll       = 10 * time.Millisecond
)

func scaled(d time.Duration) time.Duration {
	if fullScale {
		return d
	}
	return 4 * d
}

func scaledRate(perSecond int) int {
	if fullScale {
		return perSecond
	}
	return perSecond / 10
}

func parallelUnlessFullScale(t *testing.T) {
	if !fullScale {
		t.Parallel()
	}
}

// watched is a limiter that counts how often its breaker opens.
type watched struct {
	limiter
	opened *atomic.Int64
}

// openWatched returns a limiter on the server's clock, closed at cleanup.
// Unless cfg says otherwise, it has the default timeout, scaled.
func openWatched(t *testing.T, cfg core.Config) watched {
	t.Helper()
	log, opened := new(logBuffer), new(atomic.Int64)
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.NewTextHandler(log, nil))
	}
	if !fullScale {
		cfg.Timeout = cmp.Or(cfg.Timeout, scaled(defaultTimeout))
	}
	cfg.Hooks = append(cfg.Hooks, core.Hooks{Health: func(_ string, err error) {
		if err != nil {
			opened.Add(1)
		}
	}})
	l, err := core.New(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, l.Close()) })
	return watched{limiter{l, t, log}, opened}
}

// assertNoOutage closes the limiter first, so that any report on its way has arrived.
func (l watched) assertNoOutage() {
	l.t.Helper()
	require.NoError(l.t, l.Close())
	assert.Zero(l.t, l.opened.Load(), "times that the breaker opened")
	assert.Empty(l.t, l.log.String())
}

func (l watched) logLines() int { return strings.Count(l.log.String(), "\n") }

// clientWith returns a client that is closed at cleanup.
func clientWith(t *testing.T, options *redis.Options) *redis.Client {
	client := redis.NewClient(options)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// roomyChecks are the address, user and global checks of request i. No test uses them up.
func roomyChecks(i int) []core.Check {
	const plenty = 100_000_000
	return []core.Check{
		{Name: "user", Key: strconv.Itoa(i % 2000), Limit: core.TokenBucket(plenty, time.Hour)},
		{Name: "address", Key: strconv.Itoa(i % 500), Limit: core.SlidingWindow(plenty, time.Hour)},
		{Name: "global", Limit: core.FixedWindow(plenty, time.Hour)},
	}
}

// offerLoad starts requests by the clock, each on a goroutine, whether or not
// earlier ones have ended. That is how real traffic meets a slow server. It
// makes perSecond times length requests, and waits for them all.
func offerLoad(perSecond int, length time.Duration, request func(i int)) {
	var requests sync.WaitGroup
	start, gap := time.Now(), time.Second/time.Duration(perSecond)
	for i := range int(length / gap) {
		time.Sleep(time.Until(start.Add(time.Duration(i) * gap)))
		requests.Go(func() { request(i) })
	}
	requests.Wait()
}

// outcomes counts decisions from many goroutines. Read its fields once they have ended.
type outcomes struct {
	mu                       sync.Mutex
	calls, refused, byPolicy int
	slowest                  time.Duration
	firstErr                 error
}

// allow makes one call, and counts its answer.
func (o *outcomes) allow(l watched, checks ...core.Check) core.Decision {
	start := time.Now()
	d := l.allow(checks...)
	took := time.Since(start)

	o.mu.Lock()
	defer o.mu.Unlock()
	o.calls++
	o.slowest = max(o.slowest, took)
	if !d.Allowed {
		o.refused++
	}
	if d.StoreErr != nil {
		o.byPolicy++
	}
	if o.firstErr == nil {
		o.firstErr = d.StoreErr
	}
	return d
}

func (o *outcomes) shareByRedis() float64 { return 1 - float64(o.byPolicy)/float64(o.calls) }

func (o *outcomes) String() string {
	return fmt.Sprintf("%d calls, %d refused, %.2f%% decided by Redis, slowest %v, first error: %v",
		o.calls, o.refused, 100*o.shareByRedis(), o.slowest.Round(time.Millisecond), o.firstErr)
}

func (o *outcomes) assertAllAdmittedByRedis(t *testing.T) {
	t.Helper()
	t.Log(o)
	assert.Positive(t, o.calls)
	assert.Zero(t, o.refused, "callers with room that were refused")
	assert.Zero(t, o.byPolicy, "calls that Redis did not decide")
}

// assertWithinTimeout leaves a busy machine much room, but less than a slow callback takes.
func (o *outcomes) assertWithinTimeout(t *testing.T) {
	t.Helper()
	t.Log(o)
	bound := 3 * scaled(defaultTimeout)
	if fullScale {
		bound = defaultTimeout + 50*time.Millisecond
	}
	assert.Less(t, o.slowest, bound, "the slowest decision")
}
