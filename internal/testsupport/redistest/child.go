package redistest

import (
	"os"
	"syscall"
)

// A Child is a second run of the test binary, for a test that must starve or
// freeze the process that it runs in.
type Child struct {
	t    TB
	proc *process
}

// StartChild runs the test binary with args, and waits until it prints ready.
func StartChild(t TB, ready string, args ...string) *Child {
	t.Helper()
	binary, err := os.Executable()
	must(t, "find the test binary", err)
	proc, err := spawn(t.TempDir(), ready, binary, args...)
	must(t, "start a child", err)
	t.Cleanup(proc.stop)
	return &Child{t, proc}
}

// Pause freezes the child.
func (c *Child) Pause() {
	c.t.Helper()
	must(c.t, "pause the child", c.proc.Signal(syscall.SIGSTOP))
}

// Resume undoes Pause.
func (c *Child) Resume() {
	c.t.Helper()
	must(c.t, "resume the child", c.proc.Signal(syscall.SIGCONT))
}

// Wait returns what the child printed, once it has ended.
func (c *Child) Wait() string {
	c.t.Helper()
	<-c.proc.exited
	output, err := os.ReadFile(c.proc.logPath)
	must(c.t, "read the child's output", err)
	return string(output)
}
