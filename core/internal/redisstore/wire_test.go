package redisstore

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core/internal/algo"
)

// No reply makes us panic, and one of the wrong length is an error.
func FuzzReply(f *testing.F) {
	head, state := "12345678\x01\x06\xdb\xe0\x00\x00\x00\x00", "\x01"+strings.Repeat("\x00", 27)
	for _, seed := range []string{
		"", "OK", head, head + state, head + strings.Repeat(state, 6), head + strings.Repeat(state, 7),
		head + strings.Repeat("\x81"+strings.Repeat("\xff", 34), 6), head + strings.Repeat("\x01"+strings.Repeat("\xff", 27), 6),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, reply string) {
		b := newBatch(0, 0)
		for kind := algo.Bucket; kind <= algo.InFlight; kind++ {
			spec := algo.Spec{Kind: kind, N: 5, Cap: 5, Period: algo.Day.Span(), Lockout: 9, Calendar: algo.Calendar{Unit: algo.Day}}
			op := algo.Op{Spec: spec, Cost: 1}
			b.add(job{mode: algo.Take}, []algo.Op{op}, []counter{counterOf("", &op)}, 1)
		}
		_, now, states, err := readHeader(reply)
		if err != nil || new(planner).plan(b, anyKeys, nil)[0].replay(b, now, states) != nil {
			return
		}
		require.InDelta(t, 6*31.5, len(states), 6*3.5)
		for i := range b.ops {
			op := &b.ops[i]
			require.GreaterOrEqual(t, op.Remaining(), int64(0))
			require.NotPanics(t, func() { _, _ = op.ReadyAt(), op.WholeAt() })
		}
	})
}
