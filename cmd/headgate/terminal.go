package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"
)

const (
	clearLine = "\r\x1b[K"
	// The live view has the alternate screen, without a cursor or wrapped lines.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[H"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
)

// terminal returns w's descriptor, if it is a terminal.
func terminal(w io.Writer) (fd int, ok bool) {
	file, ok := w.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

// draw replaces the screen with as many of lines as fit, and leaves the cursor on a free row for progress.
func draw(w io.Writer, fd int, lines []string) {
	width, height, _ := term.GetSize(fd) // zero if unknown
	if height > 2 && len(lines) >= height {
		lines = append(lines[:height-2], "… more below: narrow it with --rule or -n")
	}
	for i, line := range lines {
		if runes := []rune(line); width > 0 && len(runes) > width {
			lines[i] = string(runes[:width-1]) + "…" // a cut key must not pass for a whole one
		}
	}
	_, _ = io.WriteString(w, "\x1b[H"+clearLine+strings.Join(lines, "\n"+clearLine)+"\n\x1b[J")
}

// showProgress reports on a scan: on a terminal in place, and otherwise in a line now and then. A quick scan has no report.
func (s *session) showProgress(keys int64) {
	every, format := 2*time.Second, "scanning: about %s keys so far\n"
	if _, ok := terminal(s.stderr); ok {
		every, format = 200*time.Millisecond, clearLine+"scanning: about %s keys so far"
	}
	if time.Since(s.progressAt) >= every {
		s.progressAt = time.Now()
		_, _ = fmt.Fprintf(s.stderr, format, grouped(keys))
	}
}

func (s *session) clearProgress() {
	if _, ok := terminal(s.stderr); ok {
		_, _ = io.WriteString(s.stderr, clearLine)
	}
}

// readSecret reads standard input: on a terminal, one line without echo.
func (con console) readSecret(ctx context.Context) (string, error) {
	const longest = 1 << 20 // net/http's bound on headers
	read := func() ([]byte, error) { return io.ReadAll(io.LimitReader(con.stdin, longest)) }
	if file, ok := con.stdin.(*os.File); ok {
		if state, err := term.GetState(int(file.Fd())); err == nil {
			_, _ = io.WriteString(con.stderr, "API key (not shown): ")
			read = func() ([]byte, error) { return term.ReadPassword(int(file.Fd())) }
			defer func() {
				_ = term.Restore(int(file.Fd()), state) // Ctrl-C would leave echo off
				say(con.stderr, "")
			}()
		}
	}
	var secret []byte
	result := make(chan error, 1)
	go func() {
		var err error
		secret, err = read()
		result <- err
	}()
	select {
	case <-ctx.Done():
		return "", ctx.Err()
	case err := <-result:
		if err != nil {
			return "", exitError{exitUsage, fmt.Errorf("cannot read the API key: %w", err)}
		}
		return strings.TrimSpace(string(secret)), nil
	}
}
