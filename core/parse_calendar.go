package core

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

var (
	calendarWord = word(`calendar\b`)
	monthWord    = word(`(?:1 ?)?(?:months?|mo)\b`)
	yearWord     = word(`(?:1 ?)?(?:years?|yr|y)\b`)
	anchorWord   = word(`(?:anchored(?: at| on)?|from)\b`)
	dateWord     = word(`\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?)?`)
	zoneWord     = word(`in\b`)
	offsetWord   = word(`UTC([+-])(\d\d?)(?::([0-5]\d))?(?::([0-5]\d))?\b`)
	zoneNameWord = word(`([a-z][\w/+-]*)`)
)

func (p *parser) readAnchor() error {
	m := p.take(dateWord)
	if m == nil {
		return p.want("a date, as in 2027-01-31 or 2027-01-31T09:00")
	}
	p.anchor = strings.Replace(strings.ToUpper(strings.TrimSpace(m[0])), " ", "T", 1)
	return nil
}

func (p *parser) readZone() (err error) {
	if m := p.take(offsetWord); m != nil {
		offset := 0
		for _, part := range m[2:] {
			n, _ := strconv.Atoi(part) // a part left out is 0
			offset = 60*offset + n
		}
		if offset > 18*3600 {
			return fmt.Errorf("no time zone is as far out as %s", strings.TrimSpace(m[0]))
		}
		if m[1] == "-" {
			offset = -offset
		}
		p.zone = time.FixedZone("", offset)
		return nil
	}
	m := p.take(zoneNameWord)
	if m == nil {
		return p.want("a time zone, such as Europe/Berlin or UTC+05:30")
	}
	if strings.EqualFold(m[1], "UTC") {
		p.zone = time.UTC
	} else if p.zone, err = time.LoadLocation(m[1]); err != nil {
		return fmt.Errorf("%w: write it as Europe/Berlin or UTC+05:30, and import time/tzdata where the system has no zones", err)
	}
	return nil
}

func (p *parser) quota() (Limit, error) {
	for unit := Minute; unit <= Week && p.unit == 0; unit++ {
		if p.per == duration(algo.Unit(unit).Span()) {
			p.unit = unit
		}
	}
	if p.unit == 0 && p.seen["overage"] {
		return Limit{}, errors.New("only a quota has an overage, and a quota's period is one minute, hour, day, week, month or year")
	}
	if p.unit == 0 {
		return Limit{}, errors.New("a quota's period is one minute, hour, day, week, month or year")
	}
	return Quota(p.n, p.unit), nil
}

// placeInCalendar applies the zone and the anchor. An anchor with no offset is a time in the zone.
func (p *parser) placeInCalendar(l Limit) (Limit, error) {
	if p.zone != nil {
		l = l.In(p.zone)
	}
	if p.anchor == "" {
		return l, nil
	}
	for _, layout := range []string{time.DateOnly, "2006-01-02T15:04", "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", time.RFC3339} {
		if t, err := time.ParseInLocation(layout, p.anchor, cmp.Or(p.zone, time.UTC)); err == nil {
			return l.AnchoredAt(t), nil
		}
	}
	return l, fmt.Errorf("the anchor %s is not in the calendar", p.anchor)
}
