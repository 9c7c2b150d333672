package outbound_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/outbound"
)

func TestRequestsGoInOrderWithNoTimeLost(t *testing.T) {
	both := []core.Check{oneASecond, oneSlot}
	for name, c := range map[string]struct {
		checks       []core.Check
		takes, every time.Duration
	}{
		"a rate":                    {[]core.Check{oneASecond}, 0, time.Second},
		"a slot":                    {[]core.Check{oneSlot}, 33 * time.Millisecond, 33 * time.Millisecond},
		"both, and the rate binds":  {both, 300 * time.Millisecond, time.Second},
		"both, and the slot binds":  {both, 1700 * time.Millisecond, 1700 * time.Millisecond},
		"a rate, and a shadow slot": {[]core.Check{oneASecond, {Limit: core.InFlight(1).Shadow()}}, time.Minute, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := newClient(newLimiter(t, core.Config{}), taking(c.takes), c.checks...)
				for i, ended := range inTurn(250, func() { assertStatus(t, http.StatusOK, client, fakeURL) }) {
					require.Equal(t, time.Duration(i)*c.every+c.takes, ended, "request %d", i)
				}
			})
		})
	}
}

func TestARequestThatMissesItsTurnIsChargedNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, core.Config{})
		client := newClient(l, taking(0), plenty, oneSlot)
		held, err := send(t.Context(), client, fakeURL)
		require.NoError(t, err)

		start := time.Now()
		assert.ErrorIs(t, getWithin(300*time.Millisecond, client, fakeURL), context.DeadlineExceeded)
		client.Timeout = 400 * time.Millisecond
		_, err = get(t.Context(), client, fakeURL)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, 700*time.Millisecond, time.Since(start), "a slot could have come free at any moment")
		assert.EqualValues(t, 1, peek(t, l, plenty).Used)

		time.AfterFunc(399*time.Millisecond, func() { assert.NoError(t, held.Body.Close()) })
		assertStatus(t, http.StatusOK, client, fakeURL)
	})
}

type closeCounter struct {
	io.Reader
	closes int
}

func (c *closeCounter) Close() error {
	c.closes++
	return nil
}

func TestErrorsCanBeToldApartAndCloseTheRequestsBody(t *testing.T) {
	post := func(ctx context.Context, client *http.Client) error {
		body := &closeCounter{Reader: strings.NewReader("upload")}
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, fakeURL, body)
		require.NoError(t, err)
		client.Timeout = time.Minute
		_, err = client.Do(req) //nolint:bodyclose // there is no response
		assert.Equal(t, 1, body.closes)
		return err
	}
	ctx, base := t.Context(), taking(0)
	canceled, cancel := context.WithCancel(ctx)
	cancel()
	l, closed := newLimiter(t, core.Config{}), newLimiter(t, core.Config{})
	require.NoError(t, l.Block(ctx, time.Hour, plenty))
	closed.Close()

	assert.ErrorIs(t, post(ctx, newClient(l, base, plenty, oneSlot)), core.ErrWaitTooLong)
	assert.ErrorIs(t, post(ctx, newClient(l, base, core.Check{Limit: core.InFlight(1), Cost: 2})), core.ErrTooCostly)
	assert.ErrorIs(t, post(ctx, newClient(closed, base, plenty)), core.ErrClosed)
	assert.ErrorIs(t, post(canceled, newClient(l, base, oneSlot)), context.Canceled)
	assert.ErrorContains(t, post(ctx, newClient(l, base, core.Check{Name: "bare"})), `"bare": no limit is set`)
	assert.ErrorContains(t, post(ctx, newClient(nil, base, plenty)), "has no Limiter")
	assert.ErrorContains(t, post(ctx, &http.Client{Transport: &outbound.Transport{Base: base, Limiter: l}}), "has no Checks")
}

func TestClosingTheLimiterEndsAWaitForASlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, core.Config{})
		_, err := l.Reserve(t.Context(), oneSlot)
		require.NoError(t, err)
		time.AfterFunc(time.Second, func() { l.Close() })
		assert.ErrorIs(t, getWithin(time.Hour, newClient(l, taking(0), oneSlot), fakeURL), core.ErrClosed)
	})
}

func TestTheSlotIsHeldUntilTheResponseEnds(t *testing.T) {
	for name, end := range map[string]func(io.ReadCloser, context.CancelFunc){
		"closed":           func(body io.ReadCloser, _ context.CancelFunc) { _ = body.Close() },
		"read to its end":  func(body io.ReadCloser, _ context.CancelFunc) { _, _ = io.ReadAll(body) },
		"its context ends": func(_ io.ReadCloser, cancel context.CancelFunc) { cancel() },
	} {
		synctest.Test(t, func(t *testing.T) {
			l := newLimiter(t, core.Config{})
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			resp, err := send(ctx, newClient(l, taking(0), oneSlot), fakeURL)
			require.NoError(t, err)
			_, err = resp.Body.Read(make([]byte, 1))
			require.NoError(t, err)
			assert.NotImplements(t, (*io.Writer)(nil), resp.Body)
			assert.False(t, peek(t, l, oneSlot).Allowed, name)

			end(resp.Body, cancel)
			synctest.Wait()
			next, err := l.Reserve(t.Context(), oneSlot)
			require.NoError(t, err)
			assert.True(t, next.Decision.Allowed, name)
			assert.NoError(t, resp.Body.Close())
			assert.False(t, peek(t, l, oneSlot).Allowed, "%s: a second end frees nobody else's slot", name)
		})
	}
}

func TestTheSlotIsFreedIfThereIsNoBody(t *testing.T) {
	for name, base := range map[string]roundTripper{
		"an error":    func(*http.Request) (*http.Response, error) { return nil, errors.New("reset") },
		"a panic":     func(*http.Request) (*http.Response, error) { panic("broken") },
		"no response": func(*http.Request) (*http.Response, error) { return nil, nil },
		"a nil body":  func(*http.Request) (*http.Response, error) { return &http.Response{}, nil },
		"NoBody":      func(*http.Request) (*http.Response, error) { return &http.Response{Body: http.NoBody}, nil },
	} {
		l := newLimiter(t, core.Config{})
		func() {
			defer func() { assert.Equal(t, name == "a panic", recover() != nil, name) }()
			_, _ = send(t.Context(), newClient(l, base, oneSlot), fakeURL) //nolint:bodyclose // the slot must be free without that
		}()
		assert.True(t, peek(t, l, oneSlot).Allowed, name)
	}
}

func TestAnUpgradedConnectionIsWritableAndHoldsItsSlot(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if !assert.NoError(t, err) {
			return
		}
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		_, _ = io.Copy(conn, conn)
		_ = conn.Close()
	})
	l := newLimiter(t, core.Config{})
	resp, err := send(t.Context(), newClient(l, nil, oneSlot), url)
	require.NoError(t, err)
	conn, ok := resp.Body.(interface {
		io.ReadWriter
		CloseWrite() error
	})
	require.True(t, ok)
	_, err = io.WriteString(conn, "ping")
	require.NoError(t, err)
	require.NoError(t, conn.CloseWrite())
	assert.False(t, peek(t, l, oneSlot).Allowed)

	echo, err := io.ReadAll(conn)
	require.NoError(t, err)
	assert.Equal(t, "ping", string(echo))
	assert.NoError(t, resp.Body.Close())
	assert.True(t, peek(t, l, oneSlot).Allowed)
}

func TestTheRequestAndTheChecksAreLeftAlone(t *testing.T) {
	req, err := http.NewRequest(http.MethodGet, fakeURL, nil)
	require.NoError(t, err)
	before := req.Clone(req.Context())
	withSpareRoom := []core.Check{oneSlot, plenty, {}}
	base := answering(http.StatusTooManyRequests, http.Header{"Retry-After": {"1"}})
	resp, err := newClient(newLimiter(t, core.Config{}), base, withSpareRoom[:2]...).Transport.RoundTrip(req)
	require.NoError(t, err)
	assert.NoError(t, resp.Body.Close())
	assert.Equal(t, before, req)
	assert.Equal(t, []core.Check{oneSlot, plenty, {}}, withSpareRoom)
}

type idleCloser struct {
	http.RoundTripper
	called bool
}

func (c *idleCloser) CloseIdleConnections() { c.called = true }

func TestCloseIdleConnectionsIsForwarded(t *testing.T) {
	base := &idleCloser{}
	newClient(nil, base).CloseIdleConnections()
	assert.True(t, base.called)
	assert.NotPanics(t, newClient(nil, taking(0)).CloseIdleConnections)
}
