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

func TestRankingsAreBoundedAndCountRepeatsOnce(t *testing.T) {
	t.Parallel()
	for callers, tolerance := range map[int]float64{1000: 0, 50_000: 2500} {
		b := newRankings(2)
		for i := range 2 * callers {
			used := i * 7 % callers
			key := fmt.Sprint(used)
			b.add(inspect.Counter{Name: "r", Key: key, RedisKey: key, Used: int64(used), LockedOut: used == 3}, used == 3)
		}
		r := summarize(b, &limits{}).Rules[0]
		assert.InDelta(t, callers, r.Callers, tolerance)
		assert.Equal(t, tolerance > 0, r.Estimated)
		assert.Equal(t, []int64{int64(callers - 1), int64(callers - 2)}, []int64{r.Heaviest[0].Used, r.Heaviest[1].Used})
		assert.Equal(t, []string{"r 3 3 used"}, usages(r.Throttled))
		assert.LessOrEqual(t, len(b.sections[b.ids()[0]].callers.sample), sampleSize)
	}
}
