package core_test

import (
	"encoding/hex"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// format1 is what testdata/format1.txt holds: each check was charged 3, then 2
// after 70 s, and is looked at 10 s later. Neither may change once released.
var format1 = []struct {
	name, key, limit string
	remaining        int64
	resetAfter       time.Duration
}{
	{"api", "alice", "7/hour token bucket", 2, 2491428572 * time.Microsecond},
	{"api", "alice", "10/minute fixed window", 8, 50 * time.Second},
	{"api", "203.0.113.7", "10/minute", 6, 70*time.Second + time.Microsecond},
	{"login", "2001:db8::/64", "10/15m sliding log", 5, 890 * time.Second},
	{"monthly", "acme", "50000/month anchored 2027-01-31", 49_995, 25*day + 12*time.Hour - 80*time.Second},
	{"login", "bob", "5/hour fixed window lockout 2h", 0, 2*time.Hour - 10*time.Second},
	{"login", "bob", "5/hour sliding log lockout 2h", 0, 2*time.Hour - 10*time.Second},
	{"a b", "", "10/100500ms fixed window", 5, 20500 * time.Millisecond},
	{"{é}", strings.Repeat("long", 50), "1000000000000/366d fixed window", 1e12 - 5, 366*day - 80*time.Second},
}

func eachFormat1(t *testing.T, do func(i int, check core.Check)) {
	t.Helper()
	for i, f := range format1 {
		limit, err := core.ParseLimit(f.limit)
		require.NoError(t, err)
		do(i, core.Check{Name: f.name, Key: f.key, Limit: limit})
	}
}

// fixture returns the lines of the file: a key, and its value or one member's score and value, in hex.
func fixture(t *testing.T, name string) []string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return strings.Split(strings.TrimSpace(strings.ReplaceAll(string(text), "\r", "")), "\n")
}

// loadFixture puts a fixture's keys in Redis.
func loadFixture(t *testing.T, client *redis.Client, name string) {
	t.Helper()
	for _, line := range fixture(t, name) {
		fields := strings.Fields(line)
		value, err := hex.DecodeString(fields[len(fields)-1])
		require.NoError(t, err)
		if len(fields) == 2 {
			require.NoError(t, client.Set(ctx, fields[0], value, 0).Err())
		} else {
			require.NoError(t, client.Do(ctx, "zadd", fields[0], fields[1], value).Err())
		}
	}
}

func TestFormat1IsRead(t *testing.T) {
	t.Parallel()
	client, c := redistest.Start(t).Client(), newClock()
	loadFixture(t, client, "format1.txt")
	c.add(80 * time.Second)
	l := open(t, core.Config{Redis: client}, c)
	eachFormat1(t, func(i int, check core.Check) {
		d := l.peek(check)
		assert.Equal(t, format1[i].remaining, d.Remaining, check.Limit)
		assert.Equal(t, format1[i].resetAfter, d.ResetAfter, check.Limit)
	})
}

// While we write format 1, an older release reads what we write.
func TestFormat1IsWritten(t *testing.T) {
	t.Parallel()
	client, c := redistest.Start(t).Client(), newClock()
	l := open(t, core.Config{Redis: client}, c)
	for _, cost := range []int64{3, 2} {
		eachFormat1(t, func(_ int, check core.Check) { require.True(t, l.allow(costing(check, cost)).Allowed) })
		c.add(70 * time.Second)
	}
	lines := dump(client)
	assert.Subset(t, fixture(t, "format1.txt"), lines, strings.Join(lines, "\n"))
	assert.GreaterOrEqual(t, len(lines), len(format1))
}

func dump(client *redis.Client) (lines []string) {
	for _, key := range client.Keys(ctx, "hg:{*").Val() {
		if strings.HasPrefix(key, "hg:{%%}") { // a receipt
			continue
		}
		if value, err := client.Get(ctx, key).Bytes(); err == nil {
			lines = append(lines, fmt.Sprintf("%s %x", key, value))
			continue
		}
		for _, z := range client.ZRangeWithScores(ctx, key, 0, -1).Val() {
			lines = append(lines, fmt.Sprintf("%s %.0f %x", key, z.Score, z.Member))
		}
	}
	slices.Sort(lines)
	return lines
}

// besideQuota is the check of testdata/beside1.txt, which holds a day that has ended, and a block during a lockout.
var besideQuota = core.Check{Name: "daily", Key: "acme", Limit: core.Quota(5, core.Day).WithLockout(time.Hour)}

func TestKeysBesideACounterAreWritten(t *testing.T) {
	t.Parallel()
	client, c := redistest.Start(t).Client(), newClock()
	l := open(t, core.Config{Redis: client}, c)
	l.allow(costing(besideQuota, 3))
	c.add(day)
	l.allow(costing(besideQuota, 5))
	require.NoError(t, l.Block(ctx, time.Minute, besideQuota))
	assert.Equal(t, fixture(t, "beside1.txt"), dump(client))
}

func TestKeysBesideACounterAreRead(t *testing.T) {
	t.Parallel()
	client, c := redistest.Start(t).Client(), newClock()
	loadFixture(t, client, "beside1.txt")
	c.add(day)
	l := open(t, core.Config{Redis: client}, c)
	assert.Equal(t, [2]int64{3, 5}, l.usedByPeriod(besideQuota))
	require.NoError(t, l.Adjust(ctx, -1, besideQuota))
	assert.Equal(t, time.Minute, l.allow(besideQuota).RetryAfter, "the lockout is lifted, and the block is not")
}
