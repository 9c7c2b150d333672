package core

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const digits = "0123456789"

// A scanner reads the words and values of a limit from left to right. A copy of it can look ahead.
type scanner struct {
	rest string // what is not yet read; it never starts with a space
}

// advance consumes n bytes and any space after them, and returns the bytes.
func (s *scanner) advance(n int) string {
	taken := s.rest[:n]
	s.rest = strings.TrimPrefix(s.rest[n:], " ")
	return taken
}

// span consumes a run of the given characters, which may be empty.
func (s *scanner) span(characters string) string {
	return s.advance(len(s.rest) - len(strings.TrimLeft(s.rest, characters)))
}

// word consumes a run of letters, which may be empty.
func (s *scanner) word() string {
	return s.advance(len(s.rest) - len(strings.TrimLeftFunc(s.rest, unicode.IsLetter)))
}

// take consumes the first of the phrases that comes next, in any case, and reports whether one did.
func (s *scanner) take(phrases ...string) bool {
	for _, phrase := range phrases {
		if rest, ok := cutPhrase(s.rest, phrase); ok {
			s.advance(len(s.rest) - len(rest))
			return true
		}
	}
	return false
}

// cutPhrase lets a phrase's words be joined by a space, a dash, an underscore or nothing. It cuts no word in two.
func cutPhrase(text, phrase string) (rest string, ok bool) {
	for _, want := range phrase {
		c, size := utf8.DecodeRuneInString(text)
		switch {
		case unicode.ToLower(c) == want, want == ' ' && (c == '-' || c == '_'):
			text = text[size:]
		case want != ' ':
			return "", false
		}
	}
	last, _ := utf8.DecodeLastRuneInString(phrase)
	next, _ := utf8.DecodeRuneInString(text)
	return text, !unicode.IsLetter(last) || !unicode.IsLetter(next)
}

// want names what should have come next.
func (s *scanner) want(what string) error {
	if s.rest == "" {
		return fmt.Errorf("it lacks %s", what)
	}
	return fmt.Errorf("found %q in place of %s", s.rest, what)
}

var (
	// numberShape takes digits whole, however they are grouped, and then any exponent.
	numberShape = regexp.MustCompile(`^(-?\d+(?:[.,_']\d+| \d{3}\b)*)(?:[eE]([+-]?\d\d?))?`)
	// groupedShape is a whole number whose separators can only mark thousands.
	groupedShape = regexp.MustCompile(`^[1-9]\d{0,2}(?:(?:,\d{3})+|(?: \d{3})+|(?:'\d{3})+|(?:\.\d{3}){2,})$|^\d+(?:_\d+)*$`)
	separators   = strings.NewReplacer(",", "", " ", "", "'", "", ".", "", "_", "")
	exponents    = map[string]int{"k": 3, "thousand": 3, "m": 6, "million": 6, "billion": 9, "trillion": 12}
)

// count reads 100, 10,000, 10_000, 1.5k, 1e+06 or 2 million. It never guesses what 1.000 or 1,5 means.
func (s *scanner) count() (int64, error) {
	start := s.rest
	m := numberShape.FindStringSubmatch(start)
	if m == nil {
		return 0, s.want(`a count, as in "100/minute"`)
	}
	s.advance(len(m[0]))
	number, hasExponent := m[1], m[2] != ""
	exponent, _ := strconv.Atoi(m[2])
	ahead := *s
	if power := exponents[strings.ToLower(ahead.word())]; power != 0 && !hasExponent {
		*s, exponent = ahead, power
	}
	if groupedShape.MatchString(number) {
		number = separators.Replace(number)
	}
	whole, fraction, _ := strings.Cut(number, ".")
	n, _ := strconv.ParseFloat(number+"e"+strconv.Itoa(exponent), 64) // exact for any whole number up to MaxCount
	switch {
	case number[0] == '-':
		return 0, errors.New(`the count is negative; for no limit, write "unlimited"`)
	case strings.Trim(whole+fraction, digits) != "", mayBeThousands(whole, fraction) && !hasExponent:
		return 0, fmt.Errorf("%q is ambiguous: write a whole number, such as 1500 or 1,500", number)
	case n != 0 && len(strings.TrimRight(whole+fraction, "0")) > len(whole)+exponent:
		written := strings.TrimSpace(strings.TrimSuffix(start, s.rest))
		return 0, fmt.Errorf("the count %s is not whole; lengthen the period, as in 1/2s for 0.5/s", written)
	case n > MaxCount:
		return 0, errors.New("the count is above the maximum of 10^15")
	}
	return int64(n), nil
}

// mayBeThousands reports whether a point could be the one that some countries write in 1.500 for 1500.
func mayBeThousands(whole, fraction string) bool {
	return len(fraction) == 3 && len(whole) <= 3 && whole[0] != '0'
}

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

// spanShape is a decimal number and a word.
var spanShape = regexp.MustCompile(`^(\d+)(?:\.(\d+))? ?(\pL+)`)

// duration reads minute, 30s, 15 minutes, 1.5h or 1h30m.
func (s *scanner) duration() (time.Duration, error) {
	if unit := s.word(); unit != "" {
		return unitLength(unit)
	}
	if !spanShape.MatchString(s.rest) {
		return 0, s.want(`a length of time with its unit, such as "minute" or "30s"`)
	}
	var total, previous time.Duration
	for m := spanShape.FindStringSubmatch(s.rest); m != nil; m = spanShape.FindStringSubmatch(s.rest) {
		s.advance(len(m[0]))
		length, err := unitLength(m[3])
		whole, _ := strconv.ParseFloat(m[1], 64)
		fraction, _ := strconv.ParseFloat("0."+m[2], 64)
		switch {
		case err != nil:
			return 0, err
		case previous != 0 && length >= previous:
			return 0, fmt.Errorf("%q is a second length of time", m[0])
		case mayBeThousands(m[1], m[2]):
			return 0, fmt.Errorf("%q is ambiguous: write a whole number of a smaller unit", m[1]+"."+m[2])
		case (whole+fraction)*float64(length) > float64(MaxPeriod-total):
			return 0, errors.New("the time is above the maximum of 5 years")
		}
		// A float cannot hold years to the nanosecond, so only the fraction is multiplied as one.
		total += time.Duration(whole)*length + time.Duration(math.Round(fraction*float64(length)))
		previous = length
	}
	return total, nil
}

var dateShape = regexp.MustCompile(`^(?i)\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?)?`)

// date reads a date with any time and offset, and spells it as RFC 3339 does.
func (s *scanner) date() (string, error) {
	text := s.advance(len(dateShape.FindString(s.rest)))
	if text == "" {
		return "", s.want("a date, as in 2027-01-31 or 2027-01-31T09:00")
	}
	return strings.Replace(strings.ToUpper(text), " ", "T", 1), nil
}

// zoneShape is UTC with an offset's sign, hours, minutes and seconds, or else a name.
var zoneShape = regexp.MustCompile(`^(?i)(?:UTC([+-])(\d\d?)(?::([0-5]\d))?(?::([0-5]\d))?\b|[a-z][\w/+-]*)`)

// location reads Europe/Berlin, UTC or UTC+05:30.
func (s *scanner) location() (*time.Location, error) {
	m := zoneShape.FindStringSubmatch(s.rest)
	if m == nil {
		return nil, s.want("a time zone, such as Europe/Berlin or UTC+05:30")
	}
	name, sign := s.advance(len(m[0])), m[1]
	if strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	if sign == "" {
		zone, err := time.LoadLocation(name)
		if err != nil {
			return nil, fmt.Errorf("%w: write it as Europe/Berlin or UTC+05:30, and import time/tzdata where the system has no zones", err)
		}
		return zone, nil
	}
	offset, _ := time.ParseDuration(fmt.Sprintf("%s%sh0%sm0%ss", sign, m[2], m[3], m[4])) // a part left out is 0
	if offset.Abs() > 18*time.Hour {
		return nil, fmt.Errorf("no time zone is as far out as %s", name)
	}
	return time.FixedZone("", int(offset.Seconds())), nil
}
