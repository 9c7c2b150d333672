package redisstore

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core/internal/algo"
)

// No reply makes us panic, and one of the wrong length is an error.
func FuzzReply(f *testing.F) {
	const head = "\x01\x06\xdb\xe0\x00\x00\x00\x00"
	empty := "\x01" + strings.Repeat("\x00", 27)
	full := "\x01" + strings.Repeat("\xff", 27)
	locked := "\x81" + strings.Repeat("\xff", 34)
	for _, seed := range []string{
		"", "OK", head, head + empty, head + strings.Repeat(empty, 6), head + strings.Repeat(empty, 7),
		head + strings.Repeat(full, 6), head + strings.Repeat(full, 6) + head[1:], head + strings.Repeat(locked, 6) + head[1:],
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var requests []*request
		for kind := algo.Bucket; kind <= algo.InFlight; kind++ {
			op := opFor(kind, "a", 5)
			op.Lockout = 9
			requests = append(requests, requestFor(algo.Take, op))
		}
		run := pack(requests, anyKeys)[0]
		reply, err := parseReply(text)
		if err != nil {
			return
		}
		run.encode(timing{now: reply.now}) // this picks the quota's period
		if run.replay(reply) != nil {
			return
		}
		// Six states, with or without lockouts, and perhaps a time for the log.
		require.GreaterOrEqual(t, len(reply.body), 6*len(empty))
		require.LessOrEqual(t, len(reply.body), 6*len(locked)+7)
		for _, r := range requests {
			require.GreaterOrEqual(t, answerOf(r.ops[0]).remaining, int64(0))
		}
	})
}

func TestReplyMustHaveExactlyTheRightLength(t *testing.T) {
	state := "\x01" + strings.Repeat("\x00", 27)
	run := pack([]*request{requestFor(algo.Take, opFor(algo.Fixed, "a", 5))}, anyKeys)[0]
	require.NoError(t, run.replay(reply{body: state}))
	require.ErrorIs(t, run.replay(reply{body: state[:27]}), errMalformed)
	require.ErrorIs(t, run.replay(reply{body: state + "\x00"}), errMalformed)
}
