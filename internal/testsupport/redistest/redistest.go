// Package redistest starts real Redis servers on loopback, alone or in the
// topologies that users run, and puts faults between them and a client.
//
// The server is $HEADGATE_TEST_SERVER, else redis-server or valkey-server on
// PATH. Without one the test is skipped, unless that variable is set.
// The variable may also name kvrocks, for tests that need only a lone server.
// Everything stops at the test's cleanup, or when the test process dies.
package redistest

import (
	"io"
	"os"
	"os/exec"
	"time"
)

// TB is the part of testing.TB that this package uses, so that a program can
// start servers too. Fatalf and Skipf must not return.
type TB interface {
	Helper()
	Cleanup(func())
	TempDir() string
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
}

const (
	serverEnv     = "HEADGATE_TEST_SERVER"
	nutcrackerEnv = "HEADGATE_TEST_NUTCRACKER"

	// patience bounds every wait. It is generous because CI machines are slow.
	patience = 30 * time.Second
)

// findBinary returns the program that env names, else the first of names on PATH.
func findBinary(t TB, env string, names ...string) string {
	t.Helper()
	if name := os.Getenv(env); name != "" {
		path, err := exec.LookPath(name)
		must(t, env, err)
		return path
	}
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Skipf("%s is not on PATH: run `make test`, which installs it, or set %s", names[0], env)
	return ""
}

func must(t TB, what string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("redistest: %s: %v", what, err)
	}
}

// await polls until check passes, and fails with its last error if it never does.
func await(t TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("redistest: gave up waiting for %s: %v", what, err)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// closeAtCleanup ignores the error: the test may have closed c itself.
func closeAtCleanup[C io.Closer](t TB, c C) C {
	t.Cleanup(func() { _ = c.Close() })
	return c
}
