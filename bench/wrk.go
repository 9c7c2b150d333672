package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

//go:embed wrk.lua
var wrkScript []byte

// runWrk serves a on loopback, and loads it for d rounded up to wrk's whole seconds.
func runWrk(s setup, a app, connections int, d time.Duration) *loadResult {
	dir := s.TempDir()
	script, keys := filepath.Join(dir, "wrk.lua"), filepath.Join(dir, "keys")
	s.check(os.WriteFile(script, wrkScript, 0o600))
	s.check(os.WriteFile(keys, []byte(strings.Join(s.keys, "\n")), 0o600))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.check(err)
	a.serve(s.scope, listener)

	ctx, cancel := context.WithTimeout(context.Background(), d+30*time.Second)
	defer cancel()
	mallocs := memStats().Mallocs
	output, err := exec.CommandContext(ctx, "wrk", "--threads", "1", "--connections", strconv.Itoa(connections),
		"--duration", strconv.Itoa(int(math.Ceil(d.Seconds()))), "--script", script,
		"http://"+listener.Addr().String()+"/", "--", keyHeader, keys).CombinedOutput()
	if err != nil {
		s.Fatalf("wrk: %w: %s", err, output)
	}
	got, err := parseWrk(string(output))
	s.check(err)
	got.mallocs = memStats().Mallocs - mallocs
	return got
}

func parseWrk(output string) (*loadResult, error) {
	var answers, bad, lost int64
	var elapsed, p50, p99 time.Duration
	_, line, _ := strings.Cut(output, "result ")
	if _, err := fmt.Sscan(line, &answers, &bad, &lost, &elapsed, &p50, &p99); err != nil {
		return nil, fmt.Errorf("reading wrk's output %q: %w", output, err)
	}
	got := &loadResult{elapsed: elapsed * time.Microsecond, p50: p50 * time.Microsecond, p99: p99 * time.Microsecond}
	got.counted, got.uncounted = answers-bad, bad+lost
	if got.uncounted > 0 {
		got.failure = errors.New("an error status or a broken connection")
	}
	return got, nil
}
