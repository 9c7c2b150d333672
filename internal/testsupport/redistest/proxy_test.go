package redistest_test

import (
	"io"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// A rig counts through a proxy, and reads the true count from the server.
type rig struct {
	*redistest.Proxy
	t               *testing.T
	direct, proxied *redis.Client
}

// newRig returns a rig whose count is 1, with one connection open.
func newRig(t *testing.T) rig {
	t.Parallel()
	server := redistest.Start(t)
	proxy := redistest.NewProxy(t, server.Addr)
	proxied := redis.NewClient(&redis.Options{Addr: proxy.Addr, MaxRetries: -1, DialerRetries: 1})
	t.Cleanup(func() { require.NoError(t, proxied.Close()) })
	r := rig{proxy, t, server.Client(), proxied}
	require.NoError(t, r.add())
	return r
}

func (r rig) add() error { return add(r.t, r.proxied) }

// addBriefly is add for when no reply is expected.
func (r rig) addBriefly() error { return add(r.t, r.proxied.WithTimeout(200*time.Millisecond)) }

func (r rig) requireCount(want string) {
	r.t.Helper()
	eventually(r.t, func() bool { return r.direct.Get(r.t.Context(), "n").Val() == want })
}

func add(t *testing.T, client redis.Scripter) error {
	return client.Eval(t.Context(), "return redis.call('incr', KEYS[1])", []string{"n"}).Err()
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, 30*time.Second, 10*time.Millisecond)
}

func TestHangLosesRequests(t *testing.T) {
	r := newRig(t)
	r.Hang()
	require.ErrorIs(t, r.addBriefly(), os.ErrDeadlineExceeded)
	eventually(t, func() bool { return r.Conns() == 0 })
	r.Heal()
	require.NoError(t, r.add())
	r.requireCount("2")
}

func TestMuteLosesReplies(t *testing.T) {
	r := newRig(t)
	r.Mute()
	require.ErrorIs(t, r.addBriefly(), os.ErrDeadlineExceeded)
	r.requireCount("2")
	r.Heal()
	require.NoError(t, r.add())
}

func TestRefuseClosesThePort(t *testing.T) {
	r := newRig(t)
	require.Equal(t, 1, r.Conns())
	r.Refuse()
	require.Zero(t, r.Conns())
	require.ErrorIs(t, r.add(), syscall.ECONNREFUSED)
	r.Heal()
	require.NoError(t, r.add())
}

func TestDropNextReplyWaitsForAScript(t *testing.T) {
	r := newRig(t)
	r.DropNextReply()
	require.NoError(t, r.proxied.Echo(t.Context(), "eval").Err())
	require.ErrorIs(t, r.add(), io.EOF)
	r.requireCount("2")
	require.NoError(t, r.add())
	r.requireCount("3")
}

func TestDropIdleFailsTheNextRequestOnly(t *testing.T) {
	r := newRig(t)
	r.DropIdle()
	require.ErrorIs(t, r.add(), io.EOF)
	require.NoError(t, r.add())
	r.requireCount("2")
}

func TestDelayHoldsReplies(t *testing.T) {
	r := newRig(t)
	for _, delay := range []time.Duration{time.Millisecond, 20 * time.Millisecond} {
		r.Delay(delay)
		start := time.Now()
		require.NoError(t, r.add())
		require.GreaterOrEqual(t, time.Since(start), delay)
	}
}
