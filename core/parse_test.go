package core_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
)

const day = 24 * time.Hour

var spellings = map[core.Limit][]string{
	core.SlidingWindow(100, time.Minute): {
		"100/minute", "100/min", "100 per Minute", " 100 / m\r\n", "100\u00a0per\u00a0min", "100/1m", "100/60s", "100 req/min",
		"100 requests a minute", "100r/m", "100 RPM", "100/MIN", "100 every 60 seconds", "100/minute (sliding window)", "100.0/min",
		"100-M", "100-m", "100 per60s", "10000e-2/min",
	},
	core.SlidingWindow(10, 30*time.Second): {"10/30s", "10 per 30 seconds", "10 in 30 sec", "10/0.5m"},
	core.SlidingWindow(10_000, day): {
		"10000/day", "10,000/day", "10_000/d", "10 000 per day", "10\u202f000/day", "10'000/day", "10k/24h", "1e4/day", "1e+04/day", "10000-D", "10 thousand calls a day",
	},
	core.SlidingWindow(1_500_000, 90*time.Minute):      {"1500000/90m", "1.5M/1h30m", "1.5e+06/90m", "1.500E+06/90m", "1.500.000/1.5h", "1.5 million tokens per 1 hour 30 minutes"},
	core.SlidingWindow(1e12, 366*day):                  {"1000000000000/366d", "1 trillion bytes/366 days"},
	core.SlidingWindow(1e15, 1790*day+144*time.Minute): {"1000000000000000/2577744m", "1e15/1790.1d"},
	core.SlidingWindow(0, 14*day):                      {"0/14d", "0 per 2 weeks"},
	core.SlidingWindow(10, time.Second):                {"10/second", "010/s", "10rps", "10-S", "10 qps"},
	core.SlidingWindow(1, 1500*time.Microsecond):       {"1/1500us", "1/1.5ms"},
	core.TokenBucket(5, time.Hour):                     {"5/hour token bucket", "5 an hour, TokenBucket", "5/h burst 5", "5-H token bucket"},
	core.TokenBucket(5, time.Hour).WithBurst(2000): {
		"5/hour token bucket burst 2000", "5/h burst=2,000", "5/h, burst: 2k, token_bucket", "5/h with burst of 2000",
	},
	core.FixedWindow(5, 7*day).Shadow():  {"5/week fixed window shadow", "5/7d; Shadow; fixed-window"},
	core.SlidingLog(5, 15*time.Minute):   {"5/15m sliding log", "5 attempts per 15 minutes, sliding log"},
	core.SlidingLog(5, time.Millisecond): {"5/1ms sliding log"},
	core.Quota(50_000, core.Month):       {"50000/month quota", "50,000/month", "50k requests per Month", "50k/1mo in UTC", "50k per calendar month"},
	core.Quota(9, core.Year):             {"9/year quota", "9 a year", "9/year overage 0"},
	core.Quota(9, core.Day):              {"9/day quota", "9 per calendar day", "9/24h, quota", "9/day in utc"},
	core.Quota(9, core.Week).AnchoredAt(time.Date(2027, 1, 31, 0, 0, 0, 0, time.UTC)): {
		"9/week quota anchored 2027-01-31T00:00:00Z", "9/week from 2027-01-31", "9/week anchored at 2027-01-31 01:00+01:00",
	},
	core.SlidingLog(5, time.Hour).WithLockout(15 * time.Minute): {"5/hour sliding log lockout 15m", "5/h, sliding log, lock-out for 15 minutes"},
	core.Quota(10_000, core.Month).WithOverage(2000): {
		"10000/month quota overage 2000", "10k/month overage 2k", "10k/month, Overage: 2,000", "10k a month with overage of 2k",
	},
	core.Quota(9, core.Day).WithOverage(1).AnchoredAt(time.Date(2027, 1, 31, 0, 0, 0, 0, time.UTC)).WithLockout(time.Hour): {
		"9/day quota anchored 2027-01-31T00:00:00Z overage 1 lockout 1h", "9/day overage=1 lockout 1h from 2027-01-31",
	},
	core.Quota(0, core.Hour).WithOverage(5): {"0/hour quota overage 5", "0/h overage 5"},
	core.InFlight(4):                        {"4 in flight", "4 in-flight", "4 streams at once", "4 concurrent requests"},
	core.Unlimited():                        {"unlimited", "Unlimited"},
}

var misspellings = map[string]string{
	"":                                "lacks a count",
	"minute":                          `found "minute" in place of a count`,
	"100":                             "lacks a period",
	"100/":                            "lacks a length of time",
	"100/60":                          `found "60" in place of a length of time with its unit`,
	"100/fortnight":                   `"fortnight" is not a unit`,
	"100/M":                           "ambiguous",
	"1.000/day":                       "ambiguous",
	"1,5/s":                           "ambiguous",
	"1,00/s":                          "ambiguous",
	"1/1.000s":                        "ambiguous",
	"0.5/s":                           "not whole",
	"1.00000000000000000001/s":        "not whole",
	"1000000000000001/s":              "maximum",
	"1/1830d 1s":                      "maximum",
	"5/min shadows":                   `found "shadows"`,
	"-1/s":                            "negative",
	"1e16/s":                          "maximum",
	"99999999999999999999/s":          "maximum",
	"1/0s":                            "from 1ms",
	"1/99999999999999999999d":         "maximum",
	"5/10s 3h":                        "second length",
	"5/min 10s":                       `found "10s"`,
	"5/min, 100/day":                  "more than one limit",
	"200 per day;50 per hour":         "more than one limit",
	"10-S and 1000-H":                 "more than one limit",
	"60,1":                            "Laravel's count and minutes",
	"throttle:1000,1440":              "Laravel's count and minutes",
	"1,000":                           "lacks a period",
	"1000-W":                          "in place of a period",
	"1e-05/s":                         "not whole",
	"1e+21/s":                         "maximum",
	"1.500k/s":                        "ambiguous",
	"5/min leaky bucket":              `found "leaky bucket"`,
	"5/min fixed window burst 3":      "only a token bucket",
	"5/min sliding log, fixed window": "algorithm twice",
	"5/3 months":                      "one month or year",
	"5/month token bucket":            "no fixed length",
	"5/90s quota":                     "a quota's period is one",
	"5/day in Mars/Olympus":           "unknown time zone",
	"5/day in UTC+99":                 "as far out",
	"5/day fixed window in UTC":       "only a quota has a time zone",
	"5/month anchored 01/02/2027":     "in place of a date",
	"5/month anchored 2027-02-30":     "not in the calendar",
	"5/month anchored 0001-01-01":     "from 1900",
	"4 in flight lockout 1m":          "only a rate or a quota",
	"5/min lockout 15":                "with its unit",
	"5/min burst":                     "lacks a count",
	"5/min fixed window overage 2":    "only a quota has an overage, and this is 5/minute fixed window",
	"5/min burst 9 overage 2":         "only a quota has an overage",
	"4 in flight overage 2":           "only a quota has an overage",
	"5/30s overage 2":                 "only a quota has an overage",
	"5/month overage 2 overage 3":     "overage twice",
	"5/month overage -2":              "the overage is negative",
	"5/month overage 20%":             "the overage is a percentage",
	"5/month overage 2.5 percent":     "the overage is a percentage",
	"5/month overage":                 "lacks the overage's count",
	"5/month overage unlimited":       `found "unlimited" in place of the overage's count`,
	"5/month overage 1e15":            "10^15 less the count",
	strings.Repeat("1", 1000):         "the most is 256",
}

func TestParseLimit(t *testing.T) {
	for want, texts := range spellings {
		assert.Equal(t, texts[0], want.String())
		for _, text := range texts {
			got, err := core.ParseLimit(text)
			assert.NoError(t, err)
			assert.Equal(t, want, got, text)
		}
	}
	for text, want := range misspellings {
		_, err := core.ParseLimit(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestParseZones(t *testing.T) {
	for text, want := range map[string]string{
		"5/month in Europe/Berlin, anchored 2027-07-31": "5/month quota in Europe/Berlin anchored 2027-07-30T22:00:00Z",
		"5/month anchored 2027-07-31 in UTC+5:30":       "5/month quota in UTC+05:30 anchored 2027-07-30T18:30:00Z",
		"5/day in UTC-8": "5/day quota in UTC-08:00",
	} {
		for _, text := range []string{text, want} {
			limit, err := core.ParseLimit(text)
			require.NoError(t, err)
			assert.Equal(t, want, limit.String())
		}
	}
}

func TestLimitInJSON(t *testing.T) {
	var cfg struct{ Limit core.Limit }
	require.NoError(t, json.Unmarshal([]byte(`{"Limit": "100 per min"}`), &cfg))
	text, err := json.Marshal(cfg)
	require.NoError(t, err)
	assert.JSONEq(t, `{"Limit": "100/minute"}`, string(text))
	assert.ErrorContains(t, json.Unmarshal([]byte(`{"Limit": "100"}`), &cfg), "lacks a period")
}

func TestOverageInJSON(t *testing.T) {
	var limit core.Limit
	require.NoError(t, json.Unmarshal([]byte(`"10k/month overage 2k"`), &limit))
	assert.Equal(t, core.Quota(10_000, core.Month).WithOverage(2000), limit)
	text, err := json.Marshal(limit)
	require.NoError(t, err)
	assert.JSONEq(t, `"10000/month quota overage 2000"`, string(text))
}

func FuzzParseLimit(f *testing.F) {
	for _, texts := range spellings {
		for _, text := range texts {
			f.Add(text)
		}
	}
	for text := range misspellings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		limit, err := core.ParseLimit(text)
		if err != nil {
			require.Error(t, limit.Validate())
			return
		}
		again, err := core.ParseLimit(limit.String())
		require.NoError(t, err)
		require.Equal(t, limit.String(), again.String())
	})
}
