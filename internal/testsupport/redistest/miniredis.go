package redistest

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Miniredis is the Redis written in Go that many users test with. It runs as
// a program from a module of its own. As an import of our tests it would enter
// every user's module graph, and could raise the version that they chose.
type Miniredis struct{ server *Server }

// StartMiniredis builds the program in the folder miniredis, and starts it.
func StartMiniredis(t TB) *Miniredis {
	t.Helper()
	dir := t.TempDir()
	binary := filepath.Join(dir, "miniredis")
	here := runGo(t, "list", "-f", "{{.Dir}}", "github.com/headgate/headgate/internal/testsupport/redistest")
	runGo(t, "build", "-C", filepath.Join(here, "miniredis"), "-buildvcs=false", "-o", binary)

	s := &Server{t: t, binary: binary, dir: dir, ready: "Ready to accept connections"}
	s.start(func(port string) []string { return []string{"-port", port} })
	return &Miniredis{s}
}

// Client returns a new client on default options, closed at cleanup.
func (m *Miniredis) Client() *redis.Client { return m.server.Client() }

// SetTime calls miniredis's SetTime, which stops its clock at that instant.
func (m *Miniredis) SetTime(at time.Time) {
	m.server.t.Helper()
	m.server.run("settime", strconv.FormatInt(at.UnixMicro(), 10))
}

// runGo returns what the go command prints.
func runGo(t TB, args ...string) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.Command("go", args...)
	cmd.Env = append(cmd.Environ(), "GOWORK=off")
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	forking.Lock()
	err := cmd.Start()
	forking.Unlock()
	if err == nil {
		err = cmd.Wait()
	}
	must(t, fmt.Sprintln(cmd, &stderr), err)
	return strings.TrimSpace(stdout.String())
}
