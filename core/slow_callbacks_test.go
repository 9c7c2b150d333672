package core_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// slowCallback stands for user code that takes far longer than the timeout.
type slowCallback struct {
	t      *testing.T
	called atomic.Bool
}

func (s *slowCallback) run() {
	s.called.Store(true)
	select {
	case <-time.After(scaled(time.Second)):
	case <-s.t.Context().Done():
	}
}

// Write makes it the output of a slow logger.
func (s *slowCallback) Write(p []byte) (int, error) {
	s.run()
	return len(p), nil
}

// assertDelaysNobody has a lone caller ask until the callback has begun, and a crowd ask while it runs.
func (s *slowCallback) assertDelaysNobody(l watched) {
	s.t.Helper()
	var got outcomes
	require.Eventually(s.t, func() bool {
		got.allow(l, roomyChecks(0)...)
		return s.called.Load()
	}, eventually, poll, "the callback never ran")
	offerLoad(scaledRate(500), scaled(defaultTimeout), func(i int) { got.allow(l, roomyChecks(i)...) })
	got.assertWithinTimeout(s.t)
	assert.Zero(s.t, got.refused)
}

func TestCalmWithASlowClientCallback(t *testing.T) {
	parallelUnlessFullScale(t)
	for name, install := range map[string]func(*redis.Options, func()){
		"CredentialsProvider": func(o *redis.Options, run func()) {
			o.CredentialsProvider = func() (string, string) {
				run()
				return "", ""
			}
		},
		"OnConnect": func(o *redis.Options, run func()) {
			o.OnConnect = func(context.Context, *redis.Conn) error {
				run()
				return nil
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			parallelUnlessFullScale(t)
			f, slow := startFaulty(t), &slowCallback{t: t}
			// The callback turns slow later, so that it meets a limiter that has come to trust Redis.
			var turnedSlow atomic.Bool
			options := &redis.Options{Addr: f.Addr}
			install(options, func() {
				if turnedSlow.Load() {
					slow.run()
				}
			})
			l := openWatched(t, core.Config{Redis: clientWith(t, options)})
			warmUp(l)

			turnedSlow.Store(true)
			f.Refuse()
			f.Heal()
			slow.assertDelaysNobody(l)
			l.recovers(tenAnHour)
		})
	}
}

// warmUp leaves the limiter as a quiet service would: connected, and used to quick answers.
func warmUp(l watched) {
	l.t.Helper()
	l.recovers(tenAnHour)
	l.admitted(50, roomyChecks(0)...)
}

func TestCalmWithASlowObserver(t *testing.T) {
	parallelUnlessFullScale(t)
	for name, install := range map[string]func(*core.Config, *slowCallback){
		"logger": func(cfg *core.Config, slow *slowCallback) {
			cfg.Logger = slog.New(slog.NewTextHandler(slow, nil))
		},
		"Health hook": func(cfg *core.Config, slow *slowCallback) {
			cfg.Hooks = []core.Hooks{{Health: func(string, error) { slow.run() }}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			parallelUnlessFullScale(t)
			f, slow := startFaulty(t), &slowCallback{t: t}
			cfg := core.Config{Redis: f.client}
			install(&cfg, slow)
			l := openWatched(t, cfg)
			warmUp(l)

			// Redis now refuses every write, which is a failure with no waiting in it.
			require.NoError(t, f.server.Client().ConfigSet(ctx, "maxmemory", "1").Err())
			slow.assertDelaysNobody(l)
		})
	}
}

// After the notice, go-redis replaces the connection's read timeout with 10 s.
func TestCalmInAStallAfterAMaintenanceNotice(t *testing.T) {
	parallelUnlessFullScale(t)
	f := startFaulty(t)
	notices := &maintnotifications.Config{Mode: maintnotifications.ModeEnabled}
	client := clientWith(t, &redis.Options{Addr: f.Addr, MaintNotificationsConfig: notices})
	client.AddHook(redistest.AcceptMaintenanceNotices())
	l := openWatched(t, core.Config{Redis: client})
	warmUp(l)
	f.AnnounceMaintenance()
	warmUp(l)

	f.server.Pause()
	var got outcomes
	assert.Error(t, got.allow(l, roomyChecks(0)...).StoreErr)
	offerLoad(scaledRate(500), scaled(defaultTimeout), func(i int) { got.allow(l, roomyChecks(i)...) })
	f.server.Resume()

	got.assertWithinTimeout(t)
	l.recovers(tenAnHour)
}

// The fetch takes longer than any caller waits, so it must not run on a caller's deadline.
func TestCalmWithASlowTokenFetch(t *testing.T) {
	parallelUnlessFullScale(t)
	const token = "token"
	fetch := func(ctx context.Context) (user, password string, err error) {
		select {
		case <-time.After(scaled(400 * time.Millisecond)):
			return "default", token, nil
		case <-ctx.Done():
			return "", "", ctx.Err()
		}
	}
	proxy := redistest.NewProxy(t, redistest.Start(t, "--requirepass", token).Addr)
	client := clientWith(t, &redis.Options{Addr: proxy.Addr, CredentialsProviderContext: fetch})
	l := openWatched(t, core.Config{Redis: client})

	var got outcomes
	redisDecides := func() bool { return got.allow(l, roomyChecks(0)...).StoreErr == nil }
	require.Eventually(t, redisDecides, eventually, poll, "it never connects")

	proxy.Refuse()
	require.False(t, redisDecides())
	proxy.Heal()
	require.Eventually(t, redisDecides, eventually, poll, "it never recovers")
	got.assertWithinTimeout(t)
}
