package redistest

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Server is one Redis process. Restart must not run concurrently with its
// other methods.
type Server struct {
	Addr string
	TLS  *tls.Config // What a client needs; nil unless from StartTLS.

	t      TB
	binary string
	dir    string
	port   int
	args   []string
	ready  string // Its log says this once it listens.
	proc   *process
	silent atomic.Bool // Killed or paused, so not worth asking.
}

// Start starts an empty server. args are added to its command line, as in
// Start(t, "--maxmemory", "1mb"). They must leave its logging alone.
func Start(t TB, args ...string) *Server {
	t.Helper()
	s := newServer(t)
	baseArgs := serverArgs
	if s.isKvrocks() {
		baseArgs = kvrocksArgs
	}
	s.start(func(port string) []string { return slices.Concat(baseArgs(port), args) })
	return s
}

func newServer(t TB) *Server {
	t.Helper()
	binary := findBinary(t, serverEnv, "redis-server", "valkey-server")
	return &Server{t: t, binary: binary, dir: t.TempDir(), ready: "Ready to accept connections"}
}

func serverArgs(port string) []string {
	return []string{
		"--bind", loopback, "--port", port, "--save", "", "--appendonly", "no",
		"--repl-diskless-sync-delay", "0",
	}
}

func (s *Server) start(argsFor func(port string) []string) {
	s.t.Helper()
	onFreePort(s.t, "start a server", func(port int) (err error) {
		s.port, s.Addr, s.args = port, addrOf(port), argsFor(strconv.Itoa(port))
		s.proc, err = spawn(s.dir, s.ready, s.binary, s.args...)
		return err
	})
	s.t.Cleanup(s.Kill)
}

// Client returns a new client on default options, closed at cleanup.
func (s *Server) Client() *redis.Client {
	return closeAtCleanup(s.t, s.dial())
}

func (s *Server) dial() *redis.Client {
	return redis.NewClient(&redis.Options{Addr: s.Addr, TLSConfig: s.TLS})
}

// Kill ends the server with SIGKILL, and returns once its port is closed.
func (s *Server) Kill() {
	s.silent.Store(true)
	s.proc.stop()
}

// Restart kills the server if it runs, and starts it on the same port with no
// keys and no scripts. A cluster node keeps its identity.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	// Replication leaves a snapshot behind even when saving is off.
	if err := os.Remove(filepath.Join(s.dir, "dump.rdb")); !errors.Is(err, fs.ErrNotExist) {
		must(s.t, "remove the snapshot", err)
	}
	must(s.t, "remove Kvrocks's data", os.RemoveAll(filepath.Join(s.dir, kvrocksData)))
	proc, err := spawn(s.dir, s.ready, s.binary, s.args...)
	must(s.t, "restart "+s.Addr, err)
	s.proc = proc
	s.silent.Store(false)
}

// Pause freezes the server. The kernel still accepts connections and requests
// for it, and it runs them after Resume.
func (s *Server) Pause() {
	s.t.Helper()
	s.silent.Store(true)
	must(s.t, "pause "+s.Addr, s.proc.Signal(syscall.SIGSTOP))
}

// Resume undoes Pause.
func (s *Server) Resume() {
	s.t.Helper()
	must(s.t, "resume "+s.Addr, s.proc.Signal(syscall.SIGCONT))
	s.silent.Store(false)
}

// CPU returns the user and system time that the server has used since it started.
func (s *Server) CPU() time.Duration {
	s.t.Helper()
	info := s.run("info", "cpu")
	var total time.Duration
	for _, name := range []string{"used_cpu_user", "used_cpu_sys"} {
		used, err := time.ParseDuration(infoField(info, name) + "s")
		must(s.t, name, err)
		total += used
	}
	return total
}

// query runs one command whose reply is text. It uses a connection of its own,
// so that none lingers in the counts of tests that look for leaks.
func (s *Server) query(command ...string) (string, error) {
	client := s.dial()
	defer func() { _ = client.Close() }()
	args := make([]any, len(command))
	for i, word := range command {
		args[i] = word
	}
	return client.Do(context.Background(), args...).Text()
}

// run is query for a command that must succeed.
func (s *Server) run(command ...string) string {
	s.t.Helper()
	reply, err := s.query(command...)
	must(s.t, fmt.Sprint(command, " on ", s.Addr), err)
	return reply
}

// infoField returns one value of a reply to INFO or CLUSTER INFO.
func infoField(info, name string) string {
	for line := range strings.Lines(info) {
		if value, ok := strings.CutPrefix(line, name+":"); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// awaitField waits until the reply to command gives the field name that value.
func (s *Server) awaitField(name, want string, command ...string) {
	s.t.Helper()
	await(s.t, name+":"+want+" on "+s.Addr, func() error {
		info, err := s.query(command...)
		if got := infoField(info, name); err == nil && got != want {
			return fmt.Errorf("it is %q", got)
		}
		return err
	})
}

// awaitSync waits until a replica has its master's data.
func (s *Server) awaitSync() {
	s.t.Helper()
	s.awaitField("master_link_status", "up", "info", "replication")
}

func startMany(t TB, n int, args ...string) []*Server {
	t.Helper()
	servers := make([]*Server, n)
	for i := range servers {
		servers[i] = Start(t, args...)
	}
	return servers
}

func addrsOf(servers []*Server) []string {
	addrs := make([]string, len(servers))
	for i, s := range servers {
		addrs[i] = s.Addr
	}
	return addrs
}
