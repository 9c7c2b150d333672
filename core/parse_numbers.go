package core

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"time"
)

// timeUnits are largest first. String writes the first name alone, or the second after a number.
var timeUnits = []struct {
	length time.Duration
	names  []string
}{
	{7 * 24 * time.Hour, []string{"week", "w", "weeks", "wk", "wks"}},
	{24 * time.Hour, []string{"day", "d", "days"}},
	{time.Hour, []string{"hour", "h", "hours", "hr", "hrs"}},
	{time.Minute, []string{"minute", "m", "minutes", "min", "mins"}},
	{time.Second, []string{"second", "s", "seconds", "sec", "secs"}},
	{time.Millisecond, []string{"millisecond", "ms", "milliseconds"}},
	{time.Microsecond, []string{"microsecond", "us", "microseconds", "µs"}},
}

var (
	// A count's digits are taken whole, however they are grouped, and judged afterwards.
	countWord = word(`(-?\d+(?:[.,_']\d+| \d{3}\b)*)(?:e([+-]?\d\d?)| ?(k|m|thousand|million|billion|trillion)\b)?`)
	grouped   = regexp.MustCompile(`^[1-9]\d{0,2}(?:(?:,\d{3})+|(?: \d{3})+|(?:'\d{3})+|(?:\.\d{3}){2,})$|^\d+(?:_\d+)*$`)
	decimal   = regexp.MustCompile(`^\d+\.\d+$`)
	thousands = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)
	exponents = map[string]string{"k": "3", "thousand": "3", "m": "6", "million": "6", "billion": "9", "trillion": "12"}

	firstSpan = word(`(\d+(?:\.\d+)?)? ?(\pL+)`)
	nextSpan  = word(`(\d+(?:\.\d+)?) ?(\pL+)`)
)

// count reads 100, 10,000, 10_000, 1.5k, 1e+06 or 2 million. It never guesses what 1.000 or 1,5 means.
func (p *parser) count() (int64, error) {
	m := p.take(countWord)
	if m == nil {
		return 0, p.want(`a count, as in "100/minute"`)
	}
	digits, exponent := m[1], cmp.Or(m[2], exponents[strings.ToLower(m[3])], "0")
	switch {
	case digits[0] == '-':
		return 0, errors.New(`the count is negative; for no limit, write "unlimited"`)
	case grouped.MatchString(digits):
		digits = strings.NewReplacer(",", "", " ", "", "'", "", ".", "", "_", "").Replace(digits)
	case thousands.MatchString(digits) && m[2] == "", // before an exponent, a point is a decimal point
		!decimal.MatchString(digits):
		return 0, fmt.Errorf("%q is ambiguous: write a whole number, such as 1500 or 1,500", digits)
	}
	n, _ := new(big.Rat).SetString(digits + "e" + exponent)
	switch {
	case !n.IsInt():
		return 0, fmt.Errorf("the count %s is not whole; lengthen the period, as in 1/2s for 0.5/s", strings.TrimSpace(m[0]))
	case n.Cmp(big.NewRat(MaxCount, 1)) > 0:
		return 0, errors.New("the count is above the maximum of 10^15")
	}
	return n.Num().Int64(), nil
}

// duration reads minute, 30s, 15 minutes, 1.5h or 1h30m.
func (p *parser) duration() (time.Duration, error) {
	m := p.take(firstSpan)
	if m == nil {
		return 0, p.want(`a length of time with its unit, such as "minute" or "30s"`)
	}
	total, previous := new(big.Rat), time.Duration(0)
	for ; m != nil; m = p.take(nextSpan) {
		length, err := unitLength(m[2])
		if err != nil {
			return 0, err
		}
		if previous != 0 && length >= previous {
			return 0, fmt.Errorf("%q is a second length of time", strings.TrimSpace(m[0]))
		}
		if thousands.MatchString(m[1]) {
			return 0, fmt.Errorf("%q is ambiguous: write a whole number of a smaller unit", m[1])
		}
		n := big.NewRat(1, 1)
		if m[1] != "" {
			n.SetString(m[1])
		}
		total.Add(total, n.Mul(n, big.NewRat(int64(length), 1)))
		if previous = length; m[1] == "" {
			break // "minute 10s" is no way to write 70 s
		}
	}
	if total.Cmp(big.NewRat(int64(MaxPeriod), 1)) > 0 {
		return 0, errors.New("the time is above the maximum of 5 years")
	}
	return time.Duration(new(big.Int).Quo(total.Num(), total.Denom()).Int64()), nil
}

func unitLength(name string) (time.Duration, error) {
	if name == "M" {
		return 0, errors.New(`"M" is ambiguous: write "minute" or "month"`)
	}
	for _, u := range timeUnits {
		if slices.Contains(u.names, strings.ToLower(name)) {
			return u.length, nil
		}
	}
	return 0, fmt.Errorf("%q is not a unit of time here: use ms, second, minute, hour, day or week, or for a quota one month or year", name)
}
