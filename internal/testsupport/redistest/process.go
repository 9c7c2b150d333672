package redistest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

// watchdog kills process $1 when its input closes with no line, which is what
// the death of the test process looks like. macOS has no parent-death signal.
const watchdog = `trap '' INT HUP TERM; read -r _ || kill -9 "$1"`

const logName = "output.log"

// forking is held while a child shares this process's sockets.
var forking sync.RWMutex

// A process is a child that does not outlive the test process.
type process struct {
	*os.Process
	logPath string
	exited  chan struct{}
}

// spawn runs a program in dir and waits until its output holds ready. Unlike
// a reply on the port, that can only come from this very process.
func spawn(dir, ready, binary string, args ...string) (*process, error) {
	p := &process{logPath: filepath.Join(dir, logName), exited: make(chan struct{})}
	log, err := os.Create(p.logPath)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }() // The child has its own copy.

	cmd := exec.Command(binary, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	if err := p.start(cmd); err != nil {
		return nil, err
	}
	if err := p.awaitOutput(ready); err != nil {
		p.stop()
		return nil, fmt.Errorf("%s: %w", cmd, err)
	}
	return p, nil
}

func (p *process) start(cmd *exec.Cmd) error {
	forking.Lock()
	defer forking.Unlock()
	if err := cmd.Start(); err != nil {
		return err
	}
	p.Process = cmd.Process

	dog := exec.Command("/bin/sh", "-c", watchdog, "watchdog", strconv.Itoa(p.Pid))
	leash, err := dog.StdinPipe()
	if err == nil {
		err = dog.Start()
	}
	if err != nil {
		return errors.Join(err, p.Kill(), cmd.Wait())
	}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // It ends by being killed.
		_, _ = io.WriteString(leash, "\n")
		_ = dog.Wait()
	}()
	return nil
}

func (p *process) awaitOutput(text string) error {
	timeout := time.After(patience)
	for {
		output, err := os.ReadFile(p.logPath)
		if err != nil || strings.Contains(string(output), text) {
			return err
		}
		select {
		case <-p.exited:
			return p.exitError()
		case <-timeout:
			return fmt.Errorf("never printed %q:\n%s", text, output)
		case <-time.After(2 * time.Millisecond):
		}
	}
}

// exitError is nil while the process runs, and then holds its output.
func (p *process) exitError() error {
	select {
	case <-p.exited:
		output, err := os.ReadFile(p.logPath)
		return errors.Join(fmt.Errorf("exited:\n%s", output), err)
	default:
		return nil
	}
}

// stop kills the process, if it still runs, and waits until it is gone.
func (p *process) stop() {
	_ = p.Kill()
	<-p.exited
}
