package core

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

const maxLimitText = 256

// ParseLimit reads a limit as people write it: a count, a period, then any options.
//
//	100/min    100 per Minute    10/30s    10,000 requests a day    5k/1h30m    20 rps    1000-H
//	100/minute token bucket, burst 20
//	1000/hour fixed window shadow
//	5/15m sliding log, lockout 15m
//	50,000/month    1000/day quota in Europe/Berlin    1M/month anchored 2027-01-31
//	10k/month, overage 2k
//	50k/second token bucket, prefetch
//	4 in flight
//	unlimited
//
// The algorithm is a sliding window unless one is named. A burst implies a token
// bucket; a month, a year, a zone, an anchor or an overage implies a [Quota].
func ParseLimit(s string) (Limit, error) {
	if len(s) > maxLimitText {
		return Limit{}, fmt.Errorf("limit is %d bytes long, and the most is %d", len(s), maxLimitText)
	}
	p := parser{rest: strings.Join(strings.Fields(s), " "), seen: map[string]bool{}}
	l, err := p.limit()
	if err == nil && l.problem != "" {
		err = errors.New(l.problem)
	}
	if err != nil {
		return Limit{}, fmt.Errorf("limit %q: %w", s, err)
	}
	return l, nil
}

// word matches at the start of the text, after any spaces, in any case.
func word(pattern string) *regexp.Regexp { return regexp.MustCompile(`^(?i) ?(?:` + pattern + `)`) }

var (
	unlimitedWord = word(`unlimited$`)
	nounWord      = word(`(?:(?:request|req|call|hit|token|byte|attempt|message|event|time|op|stream)s?|tries|r)\b`)
	perWord       = word(`/|(?:per|every|each|an?|in)\b`)
	rateWord      = word(`[rq]p([smhd])\b`)
	dashUnitWord  = word(`-([smhd])\b`) // as in ulule/limiter, where M is a minute
	laravelWord   = word(`(?:throttle:)?\d+, ?(?:\d{1,2}|\d{4,})$`)
	separators    = word(`(?:[,;() ]|with\b|and\b)*`)
	kindWord      = word(`(token[ _-]?bucket|fixed[ _-]?window|sliding[ _-]?(?:window|log)|quota)\b`)
	burstWord     = word(`burst(?: of|\s?[=:])?`)
	overageWord   = word(`overage(?: of|\s?[=:])?`)
	percentWord   = word(`[\d.,]+ ?(?:%|per ?cent\b)`)
	inFlightWord  = word(`(?:in[ _-]?flight|at once|at a time|concurrent(?: requests?)?)\b`)
	lockoutWord   = word(`lock[ _-]?out(?: of| for|\s?[=:])?`)
	prefetchWord  = word(`pre[ _-]?fetch(?:ed)?\b`)
	shadowWord    = word(`shadow\b`)
)

type parser struct {
	rest string

	n, burst, overage int64
	per, lockout      time.Duration
	unit              Period // if the period is one of the calendar's
	zone              *time.Location
	anchor            string
	kind              algo.Kind
	seen              map[string]bool // options
}

// take consumes a match of re, and returns its groups.
func (p *parser) take(re *regexp.Regexp) []string {
	m := re.FindStringSubmatch(p.rest)
	if m != nil {
		p.rest = p.rest[len(m[0]):]
	}
	return m
}

// want names what should have come next.
func (p *parser) want(what string) error {
	if p.rest == "" {
		return fmt.Errorf("it lacks %s", what)
	}
	return fmt.Errorf("found %q in place of %s", strings.TrimSpace(p.rest), what)
}

func (p *parser) limit() (l Limit, err error) {
	if p.take(unlimitedWord) != nil {
		return Unlimited(), nil
	}
	if p.take(laravelWord) != nil {
		return l, errors.New(`it looks like Laravel's count and minutes: write the period with its unit, as in "60/minute" or "100 per 5 minutes"`)
	}
	if p.n, err = p.count(); err != nil {
		return l, err
	}
	if err = p.period(); err != nil {
		return l, err
	}
	for p.take(separators); p.rest != ""; p.take(separators) {
		name, err := p.option()
		if err != nil {
			return l, err
		}
		if p.seen[name] {
			return l, fmt.Errorf("it gives the %s twice", name)
		}
		p.seen[name] = true
	}
	return p.build()
}

func (p *parser) period() (err error) {
	for _, short := range []*regexp.Regexp{rateWord, dashUnitWord} {
		if m := p.take(short); m != nil {
			p.per, err = unitLength(strings.ToLower(m[1]))
			return err
		}
	}
	p.take(nounWord)
	if p.take(inFlightWord) != nil {
		p.kind, p.seen["algorithm"] = algo.InFlight, true
		return nil
	}
	if p.take(perWord) == nil {
		return p.want(`a period, as in "100/minute" or "10 per 30s"`)
	}
	if p.take(calendarWord) != nil {
		p.kind = algo.Quota
	}
	switch {
	case p.take(monthWord) != nil:
		p.unit = Month
	case p.take(yearWord) != nil:
		p.unit = Year
	default:
		p.per, err = p.duration()
	}
	return err
}

// option reads one option, and returns its name.
func (p *parser) option() (name string, err error) {
	if m := p.take(kindWord); m != nil {
		switch words := strings.ToLower(m[1]); {
		case strings.HasSuffix(words, "bucket"):
			p.kind = algo.Bucket
		case words == "quota":
			p.kind = algo.Quota
		case strings.HasSuffix(words, "log"):
			p.kind = algo.Log
		case strings.HasPrefix(words, "fixed"):
			p.kind = algo.Fixed
		default:
			p.kind = algo.Sliding
		}
		return "algorithm", nil
	}
	switch {
	case p.take(burstWord) != nil:
		p.burst, err = p.count()
		return "burst", err
	case p.take(overageWord) != nil:
		return "overage", p.readOverage()
	case p.take(lockoutWord) != nil:
		p.lockout, err = p.duration()
		return "lockout", err
	case p.take(prefetchWord) != nil:
		return "prefetch", nil
	case p.take(shadowWord) != nil:
		return "shadow", nil
	case p.take(anchorWord) != nil:
		return "anchor", p.readAnchor()
	case p.take(zoneWord) != nil:
		return "time zone", p.readZone()
	case startsWithLimit(p.rest):
		return "", errors.New("it holds more than one limit: give each a rule of its own, and apply the rules together")
	}
	return "", p.want("an option: token bucket, fixed window, sliding window, sliding log, quota, burst, overage, lockout, in, anchored, prefetch or shadow")
}

func startsWithLimit(text string) bool {
	p := parser{rest: text, seen: map[string]bool{}}
	_, err := p.count()
	return err == nil && p.period() == nil
}

func (p *parser) readOverage() (err error) {
	switch {
	case p.take(percentWord) != nil:
		return errors.New(`the overage is a percentage: write it as a count, as in "10k/month overage 2k"`)
	case strings.HasPrefix(strings.TrimSpace(p.rest), "-"):
		return errors.New("the overage is negative; for none, leave it out")
	case !countWord.MatchString(p.rest):
		return p.want(`the overage's count, as in "10k/month overage 2k"`)
	}
	p.overage, err = p.count()
	return err
}

func (p *parser) build() (l Limit, err error) {
	switch {
	case p.kind != 0:
	case p.seen["burst"]:
		p.kind = algo.Bucket
	case p.unit != 0 || p.zone != nil || p.anchor != "" || p.seen["overage"]:
		p.kind = algo.Quota
	default:
		p.kind = algo.Sliding
	}
	switch {
	case p.kind == algo.InFlight:
		l = InFlight(p.n)
	case p.kind == algo.Quota:
		l, err = p.quota()
	case p.unit != 0:
		err = fmt.Errorf("a %s has no fixed length: make it a quota, or give the period in days", periodNames[p.unit])
	default:
		l = newLimit(p.kind, p.n, p.per)
	}
	if err == nil {
		l, err = p.placeInCalendar(l)
	}
	if p.seen["burst"] {
		l = l.WithBurst(p.burst)
	}
	if p.seen["overage"] {
		l = l.WithOverage(p.overage)
	}
	if p.seen["lockout"] {
		l = l.WithLockout(p.lockout)
	}
	if p.seen["prefetch"] {
		l = l.Prefetch()
	}
	if p.seen["shadow"] {
		l = l.Shadow()
	}
	return l, err
}
