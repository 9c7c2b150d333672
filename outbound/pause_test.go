package outbound_test

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/core"
)

// pauseAfter returns how long a request waits after a response with this status and header.
func pauseAfter(t *testing.T, status int, header http.Header, checks ...core.Check) (waited time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		client, start := newClient(newLimiter(t, core.Config{}), answering(status, header), checks...), time.Now()
		assertStatus(t, status, client, fakeURL)
		assert.Zero(t, time.Since(start), "the response comes back at once")
		assertStatus(t, status, client, fakeURL)
		waited = time.Since(start)
	})
	return waited
}

func TestRetryAfterIsReadSafely(t *testing.T) {
	const longest = 10 * time.Minute
	// The clock of synctest starts with the year 2000.
	for value, want := range map[string]time.Duration{
		"7":                                7 * time.Second,
		" 7 ":                              7 * time.Second,
		"1.5":                              1500 * time.Millisecond,
		"601":                              longest,
		"9223372037":                       longest,
		strings.Repeat("9", 400):           longest,
		"Sat, 01 Jan 2000 00:00:30 GMT":    30 * time.Second,
		"Saturday, 01-Jan-00 00:00:30 GMT": 30 * time.Second,
		"Fri, 31 Dec 9999 00:00:00 GMT":    longest,
		"Mon, 01 Jan 0001 00:00:00 GMT":    0,
	} {
		assert.Equal(t, want, pauseAfter(t, 429, http.Header{"Retry-After": {value}}, plenty), value)
	}
	for _, junk := range []string{"", "0", "-5", "soon", "NaN", "Inf", "1e9", "0x10", "1.2.3", ".", "5, 5"} {
		assert.Zero(t, pauseAfter(t, 429, http.Header{"Retry-After": {junk}}, plenty), junk)
	}
}

func TestADateIsJudgedByTheSendersClock(t *testing.T) {
	for date, want := range map[string]time.Duration{
		"Fri, 31 Dec 1999 23:59:00 GMT": 90 * time.Second,
		"Sat, 01 Jan 2000 00:01:00 GMT": 0,
		"junk":                          30 * time.Second,
	} {
		header := http.Header{"Retry-After": {"Sat, 01 Jan 2000 00:00:30 GMT"}, "Date": {date}}
		assert.Equal(t, want, pauseAfter(t, 503, header, plenty), date)
	}
}

func TestOnly429And503Pause(t *testing.T) {
	for status, want := range map[int]time.Duration{429: time.Minute, 503: time.Minute, 200: 0, 403: 0, 500: 0} {
		assert.Equal(t, want, pauseAfter(t, status, http.Header{"Retry-After": {"60"}}, plenty), status)
	}
}

func TestEveryLimitButAShadowIsPaused(t *testing.T) {
	header := http.Header{"Retry-After": {"300"}}
	shadowRate, shadowSlot := core.Check{Limit: plenty.Limit.Shadow()}, core.Check{Limit: oneSlot.Limit.Shadow()}
	for _, checks := range [][]core.Check{
		{oneASecond}, {oneSlot}, {unlimited}, {unlimited, unlimited}, {shadowRate, oneSlot, plenty},
		{{Limit: core.Quota(9, core.Month)}}, {{Limit: core.SlidingLog(9, time.Second)}},
	} {
		assert.Equal(t, 5*time.Minute, pauseAfter(t, 429, header, checks...), checks)
	}
	assert.Zero(t, pauseAfter(t, 429, header, shadowRate, shadowSlot))
	assert.Zero(t, pauseAfter(t, 429, header))

	l := newLimiter(t, core.Config{})
	assertStatus(t, 429, newClient(l, answering(429, header), shadowRate, plenty), fakeURL)
	assert.False(t, peek(t, l, shadowRate).LockedOut)
}

func TestAPauseHoldsThoseWhoWaitForTheSlotAndNoOtherKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLimiter(t, core.Config{})
		client := newClient(l, roundTripper(func(r *http.Request) (*http.Response, error) {
			time.Sleep(time.Second)
			return answering(429, http.Header{"Retry-After": {"9"}})(r)
		}), oneSlot)
		ended := inTurn(3, func() { assertStatus(t, 429, client, fakeURL) })
		assert.Equal(t, []time.Duration{time.Second, 11 * time.Second, 21 * time.Second}, ended)

		other := oneSlot
		other.Key = "other"
		assert.NoError(t, getWithin(time.Second, newClient(l, taking(0), other), fakeURL))
	})
}
