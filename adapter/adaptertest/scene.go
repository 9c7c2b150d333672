package adaptertest

import (
	"context"
	"crypto/rand"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
)

// A scene is one behaviour's server, client and logs.
type scene struct {
	*testing.T
	start func(*scene, App, net.Listener)
	redis redis.UniversalClient

	// A behaviour may set these before serve.
	config gate.Config
	outage bool   // Redis is expected to fail
	unix   string // a socket's path, in place of TCP

	limiter   *core.Limiter
	client    *http.Client
	address   string
	router    http.Handler    // set only by RunHTTP
	held      context.Context // handlers that hold on do so until letGo
	letGo     context.CancelFunc
	handled   atomic.Int64
	gateLog   recorder[string]
	accessLog recorder[string]
}

func (s *scene) serve(app App) {
	s.Helper()
	timeout := 30 * time.Second // a busy machine must not look like an outage
	if s.outage {
		timeout = 20 * time.Millisecond
	}
	var err error
	s.limiter, err = core.New(core.Config{
		Redis: s.redis, Prefix: rand.Text(), Timeout: timeout,
		Logger: slog.New(slog.NewTextHandler(lineWriter{&s.gateLog}, nil)),
		// FailLocal gives the same answers as Redis, so a broken store would otherwise pass.
		Hooks: []core.Hooks{{Decision: func(_ context.Context, e core.Event) {
			assert.Equal(s, s.outage, e.Decision.StoreErr != nil, "store error: %v", e.Decision.StoreErr)
		}}},
	})
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, s.limiter.Close()) })
	s.config.Limiter = s.limiter
	app.Gate, err = gate.New(s.config)
	require.NoError(s, err)

	app.Log = lineWriter{&s.accessLog}
	s.held, s.letGo = context.WithCancel(s.Context())
	handler := app.Handler
	if handler == nil {
		handler = s.act
	}
	app.Handler = func(ctx context.Context, do string) Action {
		s.handled.Add(1)
		return handler(ctx, do)
	}
	s.start(s, app, s.listen())
}

func (s *scene) listen() net.Listener {
	network, address := "tcp", "127.0.0.1:0"
	if s.unix != "" {
		network, address = "unix", s.unix
	}
	listener, err := new(net.ListenConfig).Listen(s.Context(), network, address)
	require.NoError(s, err)
	s.address = listener.Addr().String()
	s.client = &http.Client{Timeout: time.Minute, Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, s.address)
		},
	}}
	// The test's context ends before any clean-up, so no idle connection holds up the server's shutdown.
	context.AfterFunc(s.Context(), s.client.CloseIdleConnections)
	return listener
}

// get takes headers as "Name: value", and sends the name as it is spelled.
func (s *scene) get(path string, headers ...string) reply {
	s.Helper()
	r, err := s.send(http.MethodGet, path, headers...)
	require.NoError(s, err)
	return r
}

func (s *scene) send(method, path string, headers ...string) (reply, error) {
	request, err := http.NewRequestWithContext(s.Context(), method, "http://app.test"+path, nil)
	if err != nil {
		return reply{}, err
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header[name] = append(request.Header[name], value)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer func() { assert.NoError(s, response.Body.Close()) }()
	body, err := io.ReadAll(response.Body)
	return reply{s.T, response.StatusCode, response.Header, string(body)}, err
}

// remaining peeks at a counter.
func (s *scene) remaining(check core.Check) int64 {
	s.Helper()
	d, err := s.limiter.Peek(s.Context(), check)
	require.NoError(s, err)
	return d.Remaining
}

type reply struct {
	t      *testing.T
	status int
	header http.Header
	body   string
}

func (r reply) is(status int) reply {
	r.t.Helper()
	assert.Equal(r.t, status, r.status, r.body)
	return r
}

// has checks all the lines of a header: with no values, that it is absent.
func (r reply) has(name string, values ...string) reply {
	r.t.Helper()
	assert.Equal(r.t, values, r.header.Values(name), name)
	return r
}

func (r reply) shows(limit, remaining string) reply {
	r.t.Helper()
	assert.Len(r.t, r.header.Values("X-RateLimit-Reset"), 1)
	return r.has("X-RateLimit-Limit", limit).has("X-RateLimit-Remaining", remaining).has("RateLimit")
}

func (r reply) showsNoQuota() reply {
	r.t.Helper()
	for name := range r.header {
		assert.NotContains(r.t, strings.ToLower(name), "ratelimit")
	}
	return r
}

// A recorder collects values from the server's goroutines.
type recorder[T any] struct {
	mu     sync.Mutex
	values []T
}

func (r *recorder[T]) add(values ...T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.values = append(r.values, values...)
}

func (r *recorder[T]) all() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return append([]T(nil), r.values...)
}

type lineWriter struct{ lines *recorder[string] }

func (w lineWriter) Write(p []byte) (int, error) {
	w.lines.add(string(p))
	return len(p), nil
}

// hourly is a rule whose figures do not move while a test runs.
func hourly(name string, n int64) gate.Rule {
	return gate.Rule{Name: name, Limit: core.FixedWindow(n, time.Hour)}
}

func rules(list ...gate.Rule) []gate.Rule { return list }
