package outbound_test

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// refusing serves 429 with a pause of five minutes, and counts its requests.
func refusing(t *testing.T) (url string, requests *atomic.Int64) {
	requests = new(atomic.Int64)
	return serve(t, func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.Header().Set("Retry-After", "300")
		http.Error(w, "slow down", http.StatusTooManyRequests)
	}), requests
}

// behindProxy returns a client of a new Redis, and the proxy between them.
func behindProxy(t *testing.T) (*redis.Client, *redistest.Proxy) {
	proxy := redistest.NewProxy(t, redistest.Start(t).Addr)
	client := redis.NewClient(&redis.Options{Addr: proxy.Addr})
	t.Cleanup(func() { _ = client.Close() })
	return client, proxy
}

func TestAFleetKeepsToARateAndToSlots(t *testing.T) {
	const instances, each, slots = 3, 15, 2
	var open atomic.Int64
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		assert.LessOrEqual(t, open.Add(1), int64(slots))
		assert.NoError(t, http.NewResponseController(w).Flush())
		time.Sleep(15 * time.Millisecond)
		open.Add(-1)
	})
	server := redistest.Start(t)
	checks := []core.Check{plenty, {Name: "rate", Limit: core.TokenBucket(100, time.Second).WithBurst(5)}, {Name: "slots", Limit: core.InFlight(slots)}}
	var wg sync.WaitGroup
	start := time.Now()
	for range instances {
		client := newClient(newLimiter(t, core.Config{Redis: server.Client()}), nil, checks...)
		for range each {
			wg.Go(func() {
				if resp, err := send(t.Context(), client, url); assert.NoError(t, err) {
					_, _ = io.Copy(io.Discard, resp.Body)
					assert.NoError(t, resp.Body.Close())
				}
			})
		}
	}
	wg.Wait()
	assert.GreaterOrEqual(t, time.Since(start), (instances*each-5)*10*time.Millisecond)
	l := newLimiter(t, core.Config{Redis: server.Client()})
	assert.EqualValues(t, instances*each, peek(t, l, plenty).Used)
	assert.Zero(t, peek(t, l, checks[2]).Used)
}

func TestALongLineAsksRedisLittle(t *testing.T) {
	const requests = 100
	var calls atomic.Int64
	l := newLimiter(t, core.Config{Redis: redistest.Start(t).Client(), Hooks: []core.Hooks{{Batch: func(n int) { calls.Add(int64(n)) }}}})
	// Each request waits for the rate, and then for the slot.
	client := newClient(l, taking(8*time.Millisecond), oneSlot, core.Check{Limit: core.TokenBucket(250, time.Second).WithBurst(1)})
	var wg sync.WaitGroup
	for range requests {
		wg.Go(func() { assertStatus(t, http.StatusOK, client, fakeURL) })
	}
	wg.Wait()
	assert.Less(t, calls.Load(), int64(12*requests), "if all asked at each turn, they would make thousands")
}

func TestOneRefusalPausesEveryInstance(t *testing.T) {
	server := redistest.Start(t)
	for _, check := range []core.Check{plenty, oneSlot, unlimited} {
		url, requests := refusing(t)
		ctx, cancel := context.WithCancel(t.Context())
		hangingUp := roundTripper(func(r *http.Request) (*http.Response, error) {
			defer cancel()
			return http.DefaultTransport.RoundTrip(r)
		})
		status, err := get(ctx, newClient(newLimiter(t, core.Config{Redis: server.Client()}), hangingUp, check), url)
		require.NoError(t, err)
		assert.Equal(t, http.StatusTooManyRequests, status)

		other := newClient(newLimiter(t, core.Config{Redis: server.Client()}), nil, check)
		assert.ErrorIs(t, getWithin(time.Minute, other, url), core.ErrWaitTooLong, check.Name)
		assert.EqualValues(t, 1, requests.Load(), check.Name)
	}
}

func TestWithoutRedisThePolicyDecides(t *testing.T) {
	for name, fault := range map[string]func(*redistest.Proxy){"dead": (*redistest.Proxy).Refuse, "stalled": (*redistest.Proxy).Hang} {
		t.Run(name, func(t *testing.T) {
			rdb, proxy := behindProxy(t)
			fault(proxy)
			under := func(policy core.Fallback, base http.RoundTripper, check core.Check) *http.Client {
				return newClient(newLimiter(t, core.Config{Redis: rdb, Timeout: 20 * time.Millisecond, OnFailure: policy}), base, check)
			}
			url, requests := refusing(t)
			assert.ErrorIs(t, getWithin(time.Minute, under(core.FailClosed, nil, oneSlot), url), core.ErrUnavailable)
			assert.Zero(t, requests.Load())

			for _, client := range []*http.Client{under(core.FailLocal, nil, plenty), under(core.FailOpen, nil, oneSlot), under(core.FailClosed, nil, unlimited)} {
				assertStatus(t, http.StatusTooManyRequests, client, url)
				assert.ErrorIs(t, getWithin(time.Minute, client, url), core.ErrWaitTooLong, "this process keeps the pause")
			}

			client := under(core.FailLocal, taking(0), oneSlot)
			held, err := send(t.Context(), client, fakeURL)
			require.NoError(t, err)
			assert.ErrorIs(t, getWithin(100*time.Millisecond, client, fakeURL), context.DeadlineExceeded)
			assert.NoError(t, held.Body.Close())
			assertStatus(t, http.StatusOK, client, fakeURL)
		})
	}
}

func TestARequestThatGivesUpOnASlowRedisIsChargedNothing(t *testing.T) {
	rdb, proxy := behindProxy(t)
	l := newLimiter(t, core.Config{Redis: rdb})
	client := newClient(l, taking(0), plenty, oneSlot)
	assertStatus(t, http.StatusOK, client, fakeURL)

	proxy.Hold()
	assert.ErrorIs(t, getWithin(100*time.Millisecond, client, fakeURL), context.DeadlineExceeded)
	proxy.Heal()
	assert.Eventually(t, func() bool { return peek(t, l, plenty).Used == 1 && peek(t, l, oneSlot).Allowed }, 5*time.Second, 10*time.Millisecond)
}

func TestABusyInstanceDoesNotKeepAllTheSlots(t *testing.T) {
	t.Run("with a line", func(t *testing.T) { shareOneSlot(t, 4) })
	t.Run("with one worker", func(t *testing.T) { shareOneSlot(t, 1) })
}

func shareOneSlot(t *testing.T, workers int) {
	server, slot := redistest.Start(t), core.Check{Name: "slot", Limit: core.InFlight(1)}
	busy := newClient(newLimiter(t, core.Config{Redis: server.Client()}), taking(30*time.Millisecond), slot)
	other := newClient(newLimiter(t, core.Config{Redis: server.Client()}), answering(http.StatusOK, nil), slot)
	var served atomic.Int64
	var callers sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	for range workers {
		callers.Go(func() {
			for ctx.Err() == nil {
				_, _ = get(ctx, busy, "http://vendor.test")
				served.Add(1)
			}
		})
	}
	for range 3 {
		before := served.Load()
		require.Eventually(t, func() bool { return served.Load() > before+3 }, 20*time.Second, time.Millisecond)
		assert.NoError(t, getWithin(20*time.Second, other, "http://vendor.test"))
	}
	stop()
	callers.Wait()
}
