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
//	100/min    100 per Minute    10/30s    10,000 requests a day    5k/1h30m    20 rps
//	100/minute token bucket, burst 20
//	5 per 15 minutes sliding log
//	1000/hour fixed window shadow
//	unlimited
//
// The algorithm is a sliding window unless one is named; a burst implies a token bucket.
func ParseLimit(s string) (Limit, error) {
	if len(s) > maxLimitText {
		return Limit{}, fmt.Errorf("limit is %d bytes long, and the most is %d", len(s), maxLimitText)
	}
	p := parser{rest: strings.Join(strings.Fields(s), " ")}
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
	nounWord      = word(`(?:(?:request|req|call|hit|token|byte|attempt|message|event|time|op)s?|tries|r)\b`)
	perWord       = word(`/|(?:per|every|each|an?|in)\b`)
	rateWord      = word(`[rq]p([smhd])\b`)
	separators    = word(`(?:[,;() ]|with\b|and\b)*`)
	kindWord      = word(`(token[ _-]?bucket|fixed[ _-]?window|sliding[ _-]?(?:window|log))\b`)
	burstWord     = word(`burst(?: of|\s?[=:])?`)
	shadowWord    = word(`shadow\b`)
)

type parser struct {
	rest string

	n, burst int64
	per      time.Duration
	kind     algo.Kind
	seen     map[string]bool // options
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
	if p.n, err = p.count(); err != nil {
		return l, err
	}
	if err = p.period(); err != nil {
		return l, err
	}
	p.seen = map[string]bool{}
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
	return p.build(), nil
}

func (p *parser) period() (err error) {
	if m := p.take(rateWord); m != nil {
		p.per, err = unitLength(strings.ToLower(m[1]))
		return err
	}
	p.take(nounWord)
	if p.take(perWord) == nil {
		return p.want(`a period, as in "100/minute" or "10 per 30s"`)
	}
	p.per, err = p.duration()
	return err
}

// option reads one option, and returns its name.
func (p *parser) option() (name string, err error) {
	if m := p.take(kindWord); m != nil {
		switch words := strings.ToLower(m[1]); {
		case strings.HasSuffix(words, "bucket"):
			p.kind = algo.Bucket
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
	case p.take(shadowWord) != nil:
		return "shadow", nil
	}
	return "", p.want("an option: token bucket, fixed window, sliding window, sliding log, burst or shadow")
}

func (p *parser) build() Limit {
	switch {
	case p.kind != 0:
	case p.seen["burst"]:
		p.kind = algo.Bucket
	default:
		p.kind = algo.Sliding
	}
	l := newLimit(p.kind, p.n, p.per)
	if p.seen["burst"] {
		l = l.WithBurst(p.burst)
	}
	if p.seen["shadow"] {
		l = l.Shadow()
	}
	return l
}
