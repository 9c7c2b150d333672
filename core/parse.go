package core

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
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
	p := limitParser{scanner: scanner{strings.Join(strings.Fields(s), " ")}}
	l, err := p.limit()
	if err == nil && l.problem != "" {
		err = errors.New(l.problem)
	}
	if err != nil {
		return Limit{}, fmt.Errorf("limit %q: %w", s, err)
	}
	return l, nil
}

// A limitParser gathers the parts of a limit, since an option at the end can decide its kind.
type limitParser struct {
	scanner

	n       int64
	per     time.Duration
	unit    Period    // set in place of per for a month or a year
	kind    algo.Kind // zero until the text names one
	zone    *time.Location
	given   []string            // the names of the options
	options []func(Limit) Limit // what they do
}

// nouns may follow the count, and change nothing.
var nouns = strings.Fields(`r req reqs request requests call calls hit hits token tokens byte bytes tries attempt attempts
	message messages event events time times op ops stream streams`)

func (p *limitParser) limit() (Limit, error) {
	if strings.EqualFold(p.rest, "unlimited") {
		return Unlimited(), nil
	}
	if isLaravel(p.rest) {
		return Limit{}, errors.New(`it looks like Laravel's count and minutes: write the period with its unit, as in "60/minute" or "100 per 5 minutes"`)
	}
	if err := p.rate(); err != nil {
		return Limit{}, err
	}
	for p.rest != "" {
		if p.take(",", ";", "(", ")", "with", "and") {
			continue
		}
		name, err := p.option()
		if err != nil {
			return Limit{}, err
		}
		if p.has(name) {
			return Limit{}, fmt.Errorf("it gives the %s twice", name)
		}
		p.given = append(p.given, name)
	}
	l, err := p.base()
	for _, apply := range p.options {
		l = apply(l)
	}
	return l, err
}

func (p *limitParser) has(option string) bool { return slices.Contains(p.given, option) }

// isLaravel recognises "60,1" and "throttle:60,1". With three digits after the comma, it is one number.
func isLaravel(text string) bool {
	s := scanner{text}
	s.take("throttle:")
	if s.span(digits) == "" || !s.take(",") {
		return false
	}
	minutes := s.span(digits)
	return minutes != "" && len(minutes) != 3 && s.rest == ""
}

// rate reads the count and the period.
func (p *limitParser) rate() (err error) {
	if p.n, err = p.count(); err != nil {
		return err
	}
	for _, unit := range []string{"s", "m", "h", "d"} {
		if p.take("rp"+unit, "qp"+unit, "-"+unit) { // the dash is ulule/limiter's, whose M is a minute
			p.per, err = unitLength(unit)
			return err
		}
	}
	p.take(nouns...)
	if p.take("in flight", "at once", "at a time", "concurrent requests", "concurrent request", "concurrent") {
		p.kind, p.given = algo.InFlight, []string{"algorithm"}
		return nil
	}
	if !p.take("/", "per", "every", "each", "a", "an", "in") {
		return p.want(`a period, as in "100/minute" or "10 per 30s"`)
	}
	if p.take("calendar") {
		p.kind = algo.Quota
	}
	switch {
	case p.take("month", "months", "mo", "1 month", "1 months", "1 mo"):
		p.unit = Month
	case p.take("year", "years", "yr", "y", "1 year", "1 years", "1 yr", "1 y"):
		p.unit = Year
	default:
		p.per, err = p.duration()
	}
	return err
}

// option reads one option, and returns its name.
func (p *limitParser) option() (name string, err error) {
	for kind, words := range kindWords {
		if p.take(words) {
			p.kind = kind
			return "algorithm", nil
		}
	}
	switch {
	case p.take("burst"):
		p.take("of", "=", ":")
		n, err := p.count()
		p.add(func(l Limit) Limit { return l.WithBurst(n) })
		return "burst", err
	case p.take("overage"):
		p.take("of", "=", ":")
		n, err := p.overage()
		p.add(func(l Limit) Limit { return l.WithOverage(n) })
		return "overage", err
	case p.take("lock out"):
		p.take("of", "for", "=", ":")
		d, err := p.duration()
		p.add(func(l Limit) Limit { return l.WithLockout(d) })
		return "lockout", err
	case p.take("anchored at", "anchored on", "anchored", "from"):
		date, err := p.date()
		p.add(func(l Limit) Limit { return p.anchor(l, date) })
		return "anchor", err
	case p.take("in"):
		p.zone, err = p.location()
		p.add(func(l Limit) Limit { return l.In(p.zone) })
		return "time zone", err
	case p.take("pre fetch", "pre fetched"):
		p.add(Limit.Prefetch)
		return "prefetch", nil
	case p.take("shadow"):
		p.add(Limit.Shadow)
		return "shadow", nil
	}
	if second := (limitParser{scanner: p.scanner}); second.rate() == nil {
		return "", errors.New("it holds more than one limit: give each a rule of its own, and apply the rules together")
	}
	return "", p.want("an option: token bucket, fixed window, sliding window, sliding log, quota, burst, overage, lockout, in, anchored, prefetch or shadow")
}

func (p *limitParser) add(option func(Limit) Limit) { p.options = append(p.options, option) }

func (p *limitParser) overage() (int64, error) {
	ahead := p.scanner
	switch {
	case ahead.take("-"):
		return 0, errors.New("the overage is negative; for none, leave it out")
	case ahead.span(digits+".,") == "":
		return 0, p.want(`the overage's count, as in "10k/month overage 2k"`)
	case ahead.take("%", "per cent"):
		return 0, errors.New(`the overage is a percentage: write it as a count, as in "10k/month overage 2k"`)
	}
	return p.count()
}

// anchor anchors l. A date with no offset is in the limit's zone, which the text may give after it.
func (p *limitParser) anchor(l Limit, date string) Limit {
	for _, layout := range []string{time.DateOnly, "2006-01-02T15:04", "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", time.RFC3339} {
		if t, err := time.ParseInLocation(layout, date, cmp.Or(p.zone, time.UTC)); err == nil {
			return l.AnchoredAt(t)
		}
	}
	return invalid("the anchor %s is not in the calendar", date)
}

// base returns the limit without its options.
func (p *limitParser) base() (Limit, error) {
	implied := algo.Sliding
	if p.has("burst") {
		implied = algo.Bucket
	} else if p.unit != 0 || p.has("time zone") || p.has("anchor") || p.has("overage") {
		implied = algo.Quota
	}
	switch kind := cmp.Or(p.kind, implied); {
	case kind == algo.InFlight:
		return InFlight(p.n), nil
	case kind == algo.Quota:
		return p.quota()
	case p.unit != 0:
		return Limit{}, fmt.Errorf("a %s has no fixed length: make it a quota, or give the period in days", periodNames[p.unit])
	default:
		return newLimit(kind, p.n, p.per), nil
	}
}

func (p *limitParser) quota() (Limit, error) {
	if p.unit != 0 {
		return Quota(p.n, p.unit), nil
	}
	for unit := Minute; unit <= Week; unit++ {
		if p.per == duration(algo.Unit(unit).Span()) {
			return Quota(p.n, unit), nil
		}
	}
	const rule = "a quota's period is one minute, hour, day, week, month or year"
	if p.has("overage") {
		return Limit{}, errors.New("only a quota has an overage, and " + rule)
	}
	return Limit{}, errors.New(rule)
}
