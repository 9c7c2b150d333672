package outbound_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/outbound"
)

// fakeURL is for a Base that opens no connection.
const fakeURL = "http://vendor.invalid/"

var (
	oneASecond = core.Check{Name: "rate", Limit: core.TokenBucket(1, time.Second)}
	plenty     = core.Check{Name: "plenty", Limit: core.FixedWindow(1000, time.Hour)}
	oneSlot    = core.Check{Name: "slots", Limit: core.InFlight(1)}
	unlimited  = core.Check{Name: "free", Limit: core.Unlimited()}
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func answering(status int, header http.Header) roundTripper {
	return func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(strings.NewReader("body"))}, nil
	}
}

// taking answers 200 after d.
func taking(d time.Duration) roundTripper {
	return func(r *http.Request) (*http.Response, error) {
		time.Sleep(d)
		return answering(http.StatusOK, nil)(r)
	}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// newLimiter's default timeout is long, so that a busy machine does not pass for an outage.
func newLimiter(t *testing.T, cfg core.Config) *core.Limiter {
	cfg.Logger = slog.New(slog.DiscardHandler)
	if cfg.Timeout == 0 {
		cfg.Timeout = 10 * time.Second
	}
	l, err := core.New(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

func newClient(l *core.Limiter, base http.RoundTripper, checks ...core.Check) *http.Client {
	return &http.Client{Transport: &outbound.Transport{Base: base, Limiter: l, Checks: func(*http.Request) []core.Check { return checks }}}
}

func send(ctx context.Context, client *http.Client, url string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	return client.Do(req)
}

// get makes a whole request.
func get(ctx context.Context, client *http.Client, url string) (status int, err error) {
	resp, err := send(ctx, client, url)
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}

func assertStatus(t *testing.T, want int, client *http.Client, url string) {
	t.Helper()
	status, err := get(t.Context(), client, url)
	assert.NoError(t, err)
	assert.Equal(t, want, status)
}

// getWithin returns the error of a request that has a deadline.
func getWithin(d time.Duration, client *http.Client, url string) error {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	_, err := get(ctx, client, url)
	return err
}

func peek(t *testing.T, l *core.Limiter, c core.Check) core.Decision {
	t.Helper()
	d, err := l.Peek(context.Background(), c)
	assert.NoError(t, err)
	return d
}

// inTurn starts n calls one after another under synctest, and returns when each ended.
func inTurn(n int, call func()) []time.Duration {
	var wg sync.WaitGroup
	ended, start := make([]time.Duration, n), time.Now()
	for i := range n {
		wg.Go(func() {
			call()
			ended[i] = time.Since(start)
		})
		synctest.Wait()
	}
	wg.Wait()
	return ended
}
