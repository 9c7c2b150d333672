package core_test

import (
	"math/big"
	"slices"
	"time"
)

// rule is a limit as the model sees it. A quota's periods are hours or days in UTC.
type rule struct {
	algorithm                 string
	n, burst, period, lockout int64
}

// counter is the naive model: exact fractions, and every hit kept. It shares no code with the stores.
type counter struct {
	latest int64   // a counter waits out a small step back
	debt   big.Rat // a bucket's missing tokens
	opened int64   // the present window
	hits   []hit
	locked int64 // until then
}

type hit struct {
	at, cost int64
	id       int
	debt     big.Rat // the bucket's, just after it
}

func refilled(debt, earned *big.Rat) big.Rat {
	if debt.Cmp(earned) <= 0 {
		return big.Rat{}
	}
	return *new(big.Rat).Sub(debt, earned)
}

// rewound returns the counter with all of its times moved back, if the clock has taken a large step back.
func (c counter) rewound(r rule, now int64) counter {
	step := c.latest - now
	if step <= 1e6 || (r.algorithm == "SlidingLog" && step <= r.period/128) {
		return c
	}
	c.latest, c.opened, c.locked, c.hits = now, c.opened-step, c.locked-step, slices.Clone(c.hits)
	for i := range c.hits {
		c.hits[i].at -= step
	}
	return c
}

// at returns the counter as it is at a later time.
func (c counter) at(r rule, now int64) counter {
	c = c.rewound(r, now)
	if c.locked <= now {
		c.locked = 0
	}
	now = max(now, c.latest)
	earned := new(big.Rat).Mul(big.NewRat(now-c.latest, r.period), big.NewRat(r.n, 1))
	c.debt = refilled(&c.debt, earned)
	oldest := now - r.period + 1
	switch r.algorithm {
	case "TokenBucket":
		if oldest = 0; c.debt.Sign() == 0 {
			oldest = now + 1
		}
	case "FixedWindow":
		if oldest = c.opened; now >= c.opened+r.period {
			oldest = now + 1
		}
	case "SlidingWindow":
		c.opened += (now - c.opened) / r.period * r.period
		oldest = c.opened - r.period
	case "Quota":
		oldest = time.UnixMicro(now).Truncate(duration(r.period)).UnixMicro()
	case "InFlight":
		oldest = 0
	}
	c.hits = slices.DeleteFunc(slices.Clone(c.hits), func(h hit) bool { return h.at < oldest || h.cost == 0 })
	c.latest = now
	if r.algorithm == "SlidingWindow" && c.used(r) == 0 {
		c.hits = nil
	}
	if len(c.hits) == 0 {
		c.opened = now
	}
	return c
}

func (c counter) used(r rule) int64 {
	var present, past int64
	for _, h := range c.hits {
		if r.algorithm == "SlidingWindow" && h.at < c.opened {
			past += h.cost
		} else {
			present += h.cost
		}
	}
	switch r.algorithm {
	case "TokenBucket":
		return ceil(&c.debt)
	case "SlidingWindow":
		weight := big.NewRat(c.opened+r.period-c.latest, r.period)
		return present - ceil(weight.Mul(weight, big.NewRat(-past, 1)))
	}
	return present
}

func ceil(x *big.Rat) int64 { return -new(big.Int).Div(new(big.Int).Neg(x.Num()), x.Denom()).Int64() }

func (c counter) remaining(r rule) int64 {
	if c.locked > 0 {
		return 0
	}
	return max(r.burst-c.used(r), 0)
}

// charged returns the counter after a hit, whether or not that fits.
func (c counter) charged(r rule, now, cost int64, id int) counter {
	c = c.at(r, now)
	hadRoom := c.used(r) < r.burst
	c.debt = *new(big.Rat).Add(&c.debt, big.NewRat(cost, 1))
	c.hits = append(c.hits, hit{c.latest, cost, id, c.debt})
	if r.lockout > 0 && hadRoom && c.used(r) >= r.burst {
		c.locked = max(c.locked, c.latest+r.lockout)
	}
	return c
}

// overrun is charged for a quota whose hit was made at chargedAt. It belongs to that period.
func (c counter) overrun(r rule, now, chargedAt, cost int64) counter {
	switch {
	case r.algorithm != "Quota" || chargedAt/r.period == now/r.period:
		return c.charged(r, now, cost, 0)
	case chargedAt/r.period == c.latest/r.period:
		c.hits = append(slices.Clone(c.hits), hit{at: c.latest, cost: cost})
	}
	return c
}

// refunded returns the counter as if hit id had cost less, provided that it still counts.
func (c counter) refunded(r rule, now, back int64, id int) counter {
	if c.locked > now {
		now = c.latest // the lockout is judged as of its start
	}
	after := c.at(r, now)
	i := slices.IndexFunc(after.hits, func(h hit) bool { return h.id == id })
	if i < 0 {
		return c
	}
	if h := &after.hits[i]; r.algorithm == "TokenBucket" {
		// It gets back no more than the debt that it left, less the refill since.
		left := refilled(&h.debt, new(big.Rat).Mul(big.NewRat(after.latest-h.at, r.period), big.NewRat(r.n, 1)))
		if left.Sign() == 0 {
			return c
		}
		if owed := ceil(&after.debt); back >= min(ceil(&left), owed) {
			after.debt, back = *big.NewRat(owed, 1), min(back, ceil(&left)) // and the part of a token is lost
		}
		after.debt = refilled(&after.debt, big.NewRat(back, 1))
	} else {
		h.cost -= back
	}
	if after.used(r) < r.burst {
		after.locked = 0
	}
	return after
}
