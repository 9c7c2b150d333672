package main

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/internal/testsupport/redistest"
	"github.com/headgate/headgate/keyfunc"
	"github.com/headgate/headgate/nethttp"
	"github.com/headgate/headgate/rulesfile"
)

func TestMain(m *testing.M) {
	logging.Disable()
	os.Exit(m.Run())
}

var (
	byUser  = keyfunc.Header("User")
	login   = gate.Rule{Name: "login", Limit: core.SlidingLog(2, time.Minute).WithLockout(time.Hour)}
	perUser = gate.Rule{Name: "user", Key: byUser, Limit: core.FixedWindow(100, time.Hour)}
	monthly = gate.Rule{Name: "monthly", Key: keyfunc.APIKey("Authorization"), Limit: core.Quota(50, core.Month)}
)

// service is a real middleware on a real Redis, and the command pointed at the same.
type service struct {
	t    *testing.T
	url  string
	gate *gate.Gate
}

func newService(t *testing.T, client redis.UniversalClient, url, prefix string) *service {
	limiter, err := core.New(core.Config{Redis: client, Prefix: prefix, Timeout: 5 * time.Second, OnFailure: core.FailClosed})
	require.NoError(t, err)
	t.Cleanup(func() { limiter.Close() })
	g, err := gate.New(gate.Config{Limiter: limiter})
	require.NoError(t, err)
	return &service{t, url, g}
}

func standalone(t *testing.T, args ...string) (*service, *redistest.Server) {
	t.Parallel()
	server := redistest.Start(t, args...)
	return newService(t, server.Client(), "redis://"+server.Addr, ""), server
}

// request sends n requests from peer, whose credential is both its user ID and its API key. It returns the last status.
func (s *service) request(rule gate.Rule, n int, peer, credential string) (status int) {
	handler := nethttp.New(s.gate, rule)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	for range n {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r.RemoteAddr = peer
		r.Header.Set("User", credential)
		r.Header.Set("Authorization", "Bearer "+credential)
		handler.ServeHTTP(w, r)
		status = w.Code
		require.Less(s.t, status, 500)
	}
	return status
}

type result struct {
	code           int
	stdout, stderr string
}

func headgate(t *testing.T, url, stdin string, args ...string) result {
	var stdout, stderr bytes.Buffer
	code := run(t.Context(), console{strings.NewReader(stdin), &stdout, &stderr, url}, args)
	return result{code, stdout.String(), stderr.String()}
}

// run returns the output of a command that must exit with code.
func (s *service) run(code int, args ...string) string {
	s.t.Helper()
	r := headgate(s.t, s.url, "", args...)
	require.Equal(s.t, code, r.code, "%v\n%s%s", args, r.stdout, r.stderr)
	return r.stdout
}

func decoded[R report](s *service, code int, args ...string) (r R) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.run(code, append(args, "--json")...)), &r))
	return r
}

// usages returns rows as "rule key usage".
func usages(rows []row) (lines []string) {
	for _, r := range rows {
		lines = append(lines, r.Rule+" "+r.Key+" "+r.usage())
	}
	return lines
}

func keysOf(rows []row) (keys []string) {
	for _, r := range rows {
		keys = append(keys, r.Key)
	}
	return keys
}

// counters returns the usages that a command about one caller reports.
func (s *service) counters(args ...string) []string {
	s.t.Helper()
	return usages(decoded[callerReport](s, exitOK, args...).Counters)
}

func (s *service) status(args ...string) []string {
	s.t.Helper()
	return s.counters(append([]string{"status"}, args...)...)
}

// follow opens a rules file as a service does. A user's plan is their name up to a dash.
func (s *service) follow(text string) (file *rulesfile.File, path string) {
	path = writeFile(s.t, text)
	file, err := rulesfile.Open(path, rulesfile.Config{Plan: func(r keyfunc.Request) (string, error) {
		plan, _, _ := strings.Cut(byUser(r), "-")
		return plan, nil
	}})
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = file.Close() })
	return file, path
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "limits.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
