// Command headgate is the operator's side of Headgate: it validates a rules file, shows and changes callers' counters
// in Redis, exports closed periods, and checks a Redis for what a limiter needs.
// Run "headgate --help", or see docs/operating.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	_ "time/tzdata" // a quota may name a zone that this machine lacks

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/pflag"

	"github.com/headgate/headgate/internal/printable"
)

// The exit codes.
const (
	exitOK          = 0
	exitBad         = 1 // the thing checked is bad, or nothing matched
	exitUsage       = 2
	exitRedis       = 3
	exitInterrupted = 130
)

// errBad ends a command whose output has said what is wrong.
var errBad = errors.New("the answer is no")

// exitError is an error with its exit code. Any other error is Redis's.
type exitError struct {
	code int
	error
}

func usage(problem string) error { return exitError{exitUsage, errors.New(problem)} }

// console is the process's surroundings.
type console struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	redisURL       string // from the environment
}

func main() {
	logging.Disable() // errors are reported once, by run
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C kills
	os.Exit(run(ctx, console{os.Stdin, os.Stdout, os.Stderr, os.Getenv("REDIS_URL")}, os.Args[1:]))
}

// run does what args say, and returns the exit code.
func run(ctx context.Context, con console, args []string) int {
	cmd, opts, err := parse(args)
	if errors.Is(err, pflag.ErrHelp) {
		cmd.help(con.stdout)
		return exitOK
	}
	if err == nil {
		err = cmd.runWith(ctx, con, opts)
	}
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, errBad):
		return exitBad
	case ctx.Err() != nil:
		return exitInterrupted
	}
	exit := exitError{exitRedis, fmt.Errorf("no usable answer from Redis: %w", err)}
	errors.As(err, &exit)
	message := strings.ReplaceAll(redact(exit.Error()), "headgate: ", "")
	for line := range strings.Lines(message) {
		say(con.stderr, "headgate: "+printable.Text(strings.TrimSuffix(line, "\n")))
	}
	if exit.code == exitUsage {
		say(con.stderr, "See: "+strings.TrimSpace("headgate "+cmd.name)+" --help")
	}
	return exit.code
}

// say writes a line. There is nowhere to report that it could not.
func say(w io.Writer, line string) { _, _ = io.WriteString(w, line+"\n") }
