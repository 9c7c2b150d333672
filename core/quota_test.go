package core_test

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
)

func zone(t *testing.T, name string) *time.Location {
	t.Helper()
	loc, err := time.LoadLocation(name)
	require.NoError(t, err)
	return loc
}

func instant(t *testing.T, text string) time.Time {
	t.Helper()
	at, err := time.Parse("2006-01-02 15:04Z07:00", text)
	require.NoError(t, err)
	return at
}

func TestPeriods(t *testing.T) {
	for _, row := range []struct {
		limit      string
		boundaries []string
	}{
		{"1/month", []string{"2027-12-01 00:00Z", "2028-01-01 00:00Z", "2028-02-01 00:00Z", "2028-03-01 00:00Z"}},
		{"1/week quota", []string{"2026-12-28 00:00Z", "2027-01-04 00:00Z"}},
		{"1/month anchored 2030-01-31T09:30", []string{
			"2027-01-31 09:30Z", "2027-02-28 09:30Z", "2027-03-31 09:30Z", "2027-04-30 09:30Z", "2027-05-31 09:30Z",
		}},
		{"1/month anchored 2020-01-31", []string{"2028-01-31 00:00Z", "2028-02-29 00:00Z", "2028-03-31 00:00Z"}},
		{"1/year anchored 2024-02-29", []string{"2026-02-28 00:00Z", "2027-02-28 00:00Z", "2028-02-29 00:00Z", "2029-02-28 00:00Z"}},
		{"1/month in Asia/Tokyo anchored 2027-01-31T15:00Z", []string{"2027-02-01 00:00+09:00", "2027-03-01 00:00+09:00"}},
		// Days of 23 and 25 hours.
		{"1/day in Europe/Berlin", []string{"2027-03-28 00:00+01:00", "2027-03-29 00:00+02:00"}},
		{"1/day in Europe/Berlin", []string{"2027-10-31 00:00+02:00", "2027-11-01 00:00+01:00"}},
		// A time that is skipped, and one that comes twice.
		{"1/day in America/New_York anchored 2027-01-01T02:30", []string{"2027-03-13 02:30-05:00", "2027-03-14 03:00-04:00", "2027-03-15 02:30-04:00"}},
		{"1/day in Europe/Berlin anchored 2027-01-01T02:30", []string{"2027-10-30 02:30+02:00", "2027-10-31 02:30+02:00", "2027-11-01 02:30+01:00"}},
		{"1/day in America/Sao_Paulo", []string{"2018-11-03 00:00-03:00", "2018-11-04 01:00-02:00", "2018-11-05 00:00-02:00"}},
		{"1/day in Pacific/Apia", []string{"2011-12-29 00:00-10:00", "2011-12-31 00:00+14:00", "2012-01-01 00:00+14:00"}},
		{"1/hour in Europe/Berlin", []string{"2027-10-31 02:00+02:00", "2027-10-31 02:00+01:00", "2027-10-31 03:00+01:00"}},
		{"1/hour in Asia/Kolkata", []string{"2027-01-01 10:00+05:30", "2027-01-01 11:00+05:30"}},
		{"1/hour in Australia/Adelaide", []string{"2056-12-31 10:00+10:30", "2056-12-31 11:00+10:30"}},
		{"1/hour anchored 2040-01-01T00:20", []string{"2027-01-01 10:20Z", "2027-01-01 11:20Z"}},
	} {
		limit, err := core.ParseLimit(row.limit)
		require.NoError(t, err)
		for i := range len(row.boundaries) - 1 {
			from, until := instant(t, row.boundaries[i]), instant(t, row.boundaries[i+1])
			for _, at := range []time.Time{from, until.Add(-time.Microsecond)} {
				start, end := limit.PeriodAt(at)
				assert.Equal(t, [2]time.Time{from.UTC(), until.UTC()}, [2]time.Time{start.UTC(), end.UTC()}, "%s at %v", row.limit, at)
			}
		}
	}
}

func TestPeriodsTileTime(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 4))
	for _, name := range []string{"UTC", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Africa/Casablanca", "Europe/Dublin"} {
		loc := zone(t, name)
		for range 2000 {
			at, limit := time.Unix(rng.Int64N(3e9), 0).In(loc), core.Quota(1, core.Period(1+rng.IntN(6))).In(loc)
			if _, shift := at.ZoneBounds(); !shift.IsZero() {
				at = shift.Add(time.Duration(rng.Int64N(4*3600)-2*3600) * time.Second)
			}
			if rng.IntN(2) == 0 {
				limit = limit.AnchoredAt(time.Unix(rng.Int64N(3e9), 0))
			}
			start, end := limit.PeriodAt(at)
			require.True(t, !at.Before(start) && at.Before(end), "%v at %v", limit, at)
			next, _ := limit.PeriodAt(end)
			_, last := limit.PeriodAt(start.Add(-time.Microsecond))
			require.True(t, next.Equal(end) && last.Equal(start), "%v at %v", limit, at)
		}
	}
}

func TestQuotaTurnsOnTheBillingDate(t *testing.T) {
	onBothStores(t, func(t *testing.T, l limiter, c *clock) {
		plan := func(n int64) core.Check {
			return core.Check{Limit: core.Quota(n, core.Month).AnchoredAt(instant(t, "2030-12-31 00:00Z"))}
		}
		assert.Equal(t, 3, l.admitted(5, plan(3)))
		assert.Equal(t, 7, l.admitted(9, plan(10)), "an upgrade keeps the usage")
		for _, turn := range []string{"2031-03-31 00:00Z", "2031-04-30 00:00Z", "2031-05-31 00:00Z"} {
			c.add(l.allow(plan(10)).RetryAfter - time.Microsecond)
			assert.False(t, l.allow(plan(10)).Allowed)
			c.add(time.Microsecond)
			assert.True(t, c.now().Equal(instant(t, turn)), c.now())
			assert.Equal(t, 10, l.admitted(11, plan(10)))
		}
	})
}

func anchoredOn(t *testing.T, date string) core.Check {
	return core.Check{Limit: core.Quota(10, core.Month).AnchoredAt(instant(t, date+" 00:00Z"))}
}

func TestUsageIsCarriedToTheNearestNewBoundary(t *testing.T) {
	onBothStores(t, func(t *testing.T, l limiter, c *clock) {
		for _, row := range []struct{ anchor, turns string }{
			{"2030-01-11", "2031-03-11"}, {"2030-01-13", "2031-03-13"}, {"2030-01-25", "2031-03-25"}, {"2030-01-06", "2031-03-06"},
		} {
			c.set(instant(t, "2031-03-05 12:00Z"))
			before, after := anchoredOn(t, "2030-01-12"), anchoredOn(t, row.anchor)
			before.Key, after.Key = row.anchor, row.anchor
			l.admitted(10, before)

			turn := instant(t, row.turns+" 00:00Z")
			assert.Equal(t, turn.Sub(c.now()), l.allow(after).RetryAfter, row.anchor)
			current, _ := l.usage(after)
			assert.True(t, current.End.Equal(turn) && current.Start.Before(c.now()) && current.Used == 10, "%s: %+v", row.anchor, current)
			c.set(turn.Add(-time.Microsecond))
			assert.False(t, l.allow(after).Allowed, row.anchor)
			c.set(turn)
			assert.Equal(t, 10, l.admitted(11, after), row.anchor)
			current, previous := l.usage(after)
			assert.True(t, previous.End.Equal(turn) && current.Start.Equal(turn) && previous.Used == 10, "%s: %+v", row.anchor, previous)
		}
	})
}

func TestPeriodThatHasEndedStaysEnded(t *testing.T) {
	onBothStores(t, func(t *testing.T, l limiter, c *clock) {
		for _, anchor := range []string{"2030-01-11", "2030-01-13", "2030-01-20", "2030-01-31"} {
			c.set(instant(t, "2031-03-05 12:00Z"))
			before, after := anchoredOn(t, "2030-01-12"), anchoredOn(t, anchor)
			before.Key, after.Key = anchor, anchor
			l.admitted(10, before)
			c.set(instant(t, "2031-03-12 01:00Z"))
			assert.Equal(t, 10, l.admitted(11, after), anchor)
			current, previous := l.usage(after)
			assert.EqualValues(t, 10, previous.Used, anchor)
			assert.True(t, current.End.Equal(l.peek(after).ResetAt), anchor)
		}
	})
}

func TestCallerWhoKeepsChangingScheduleGainsAtMostDouble(t *testing.T) {
	onBothStores(t, func(t *testing.T, l limiter, c *clock) {
		for seed := range uint64(4) {
			rng, admitted, start := rand.New(rand.NewPCG(seed, 5)), 0, c.now()
			for range 400 {
				// The caller moves its billing time to just now, just ahead, or anywhere.
				ahead := pick(rng, 0, time.Second, time.Duration(rng.Int64N(int64(day))))
				limit := core.Quota(2, core.Day).AnchoredAt(c.now().Add(ahead)).In(pick(rng, time.UTC, zone(t, "Asia/Tokyo")))
				check := core.Check{Key: strconv.FormatUint(seed, 10), Limit: limit}
				l.settle(l.reserve(check), 0) // an empty counter is no fresh start either
				admitted += l.admitted(pick(rng, 0, 3), check)
				c.add(pick(rng, time.Second, time.Second, 2*time.Hour))
			}
			assert.LessOrEqual(t, admitted, 2*(3+2*int(c.now().Sub(start)/day)))
		}
	})
}

func TestOutageUsageIsAddedOnce(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(faulty){
		"refuses": func(f faulty) { f.Refuse() },
		"hangs":   func(f faulty) { f.Hang() },
		"mute":    func(f faulty) { f.Mute() }, // Redis charges calls that time out
		"freezes": func(f faulty) { f.server.Pause() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startFaulty(t)
			l := open(t, core.Config{Redis: f.client, Timeout: brief}, nil)
			quota := core.Check{Key: "acme", Limit: core.Quota(1000, core.Year).AnchoredAt(time.Now().Add(-day))}
			l.recovers(quota)
			early := l.reserve(costing(quota, 100))

			fault(f)
			together(4, func(int) { assert.Equal(t, 5, l.admitted(5, quota)) })
			l.settle(l.reserve(costing(quota, 50)), 7)
			l.settle(early, 60)
			f.Heal()
			f.server.Resume()

			require.Eventually(t, func() bool { return f.used(t, quota) == 87 }, 30*time.Second, 20*time.Millisecond)
			require.NoError(t, l.Close())
			assert.EqualValues(t, 87, f.used(t, quota))
			assert.NotContains(t, l.log.String(), "lost")
		})
	}
}

func TestOutageDoesNotRestartAQuotaThatIsRunningOut(t *testing.T) {
	t.Parallel()
	f := startFaulty(t)
	l := open(t, core.Config{Redis: f.client, Timeout: brief}, nil)
	quota := core.Check{Limit: core.Quota(100, core.Year).AnchoredAt(time.Now().Add(-day))}
	l.recovers(quota)
	l.allow(costing(quota, 90))
	f.Refuse()
	assert.Equal(t, 10, l.admitted(20, quota))
	require.NoError(t, l.Close())
	assert.Contains(t, l.log.String(), "quota usage is lost")
}
