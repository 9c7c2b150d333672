package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core/inspect"
)

func TestTopDrawsBars(t *testing.T) {
	s, _ := standalone(t)
	assert.Contains(t, s.run(exitOK, "top"), "No counter is in use")
	s.request(perUser, 50, peer, "alice")
	s.request(perUser, 25, peer, "bob")
	s.request(login, 1, peer, "")

	relative := s.run(exitOK, "top", "--rule", "user")
	assert.Regexp(t, `█{16}  50 used .* alice\n  █{8}░{8}  25 used .* bob\n`, relative)
	assert.Contains(t, relative, "relative to the heaviest")
	assert.NotContains(t, relative, "login")

	known := s.run(exitOK, "top", "--rule", "user", "--limit", "50/hour fixed window")
	assert.Regexp(t, `2 callers, 1 throttled\n  █{16}  50 of 50  throttled for .* alice\n`, known)
	assert.NotContains(t, known, "relative")
}

func TestCallersTextIsHarmlessAndNamesThemAgain(t *testing.T) {
	s, _ := standalone(t)
	ids := []string{"\x1b[2J", "a\nb", "a\u202eb", "\xff", "\xfe", "\u009b1m", "\x7f", `"\xff"`, "a ", strings.Repeat("\x1b", 200)}
	for _, id := range ids {
		s.request(perUser, 1, peer, id)
	}
	assert.Regexp(t, `^[ -~█░\n]*$`, s.run(exitOK, "top"))
	rows := decoded[topReport](s, exitOK, "top").Rules[0].Heaviest
	require.Len(t, rows, len(ids))
	for _, r := range rows {
		assert.Regexp(t, `^[ -~]+$`, r.Key)
		assert.Regexp(t, `^Cleared 1 counter [ -~█░\n]*$`, s.run(exitOK, "reset", "--key", r.Key))
	}
	assert.Empty(t, decoded[topReport](s, exitOK, "top").Rules)
}

func TestWatchFollowsUsageUntilInterrupted(t *testing.T) {
	s, _ := standalone(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	output, stdout := io.Pipe()
	code := make(chan int, 1)
	go func() {
		code <- run(ctx, console{nil, stdout, io.Discard, s.url}, []string{"top", "--watch", "--json", "--interval", "100ms"})
		_ = stdout.Close()
	}()
	frames := bufio.NewScanner(output)
	require.True(t, frames.Scan())
	assert.JSONEq(t, `{"refused":{"callers":[]},"rules":[]}`, frames.Text())
	s.request(perUser, 1, peer, "alice")
	for frames.Scan() {
		if strings.Contains(frames.Text(), "alice") {
			interrupt()
		}
	}
	assert.Equal(t, exitOK, <-code)
}

func TestARankingKeepsItsLeadersAndCountsRepeatsOnce(t *testing.T) {
	t.Parallel()
	const callers = 50_000
	r := ranking{size: 2, order: byUse}
	for i := range 2 * callers {
		used := i * 7 % callers
		r.offer(inspect.Counter{RedisKey: fmt.Sprint(used), Used: int64(used)})
	}
	assert.EqualValues(t, callers, r.count())
	require.Len(t, r.leaders, 2)
	assert.Equal(t, []int64{callers - 1, callers - 2}, []int64{r.leaders[0].Used, r.leaders[1].Used})
}

func TestTopAndStatusScanOnce(t *testing.T) {
	s, server := standalone(t)
	s.request(perUser, 1, peer, "alice")
	s.run(exitOK, "top")
	s.run(exitOK, "status", "alice")
	assert.Contains(t, server.Client().Info(t.Context(), "commandstats").Val(), "cmdstat_scan:calls=2,")
}
