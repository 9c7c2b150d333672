package core_test

import (
	"math/big"
	"slices"
)

// rule is a limit as the model sees it.
type rule struct {
	algorithm        string
	n, burst, period int64
}

// counter is the naive model: exact fractions, and every hit kept. It shares no code with the stores.
type counter struct {
	latest int64   // time never runs backwards for a counter
	debt   big.Rat // a bucket's missing tokens
	opened int64   // the present window
	hits   []hit
}

type hit struct{ at, cost int64 }

// at returns the counter as it is at a later time.
func (c counter) at(r rule, now int64) counter {
	now = max(now, c.latest)
	earned := new(big.Rat).Mul(big.NewRat(now-c.latest, r.period), big.NewRat(r.n, 1))
	if c.debt = *earned.Sub(&c.debt, earned); c.debt.Sign() < 0 {
		c.debt = big.Rat{}
	}
	oldest := now - r.period + 1
	switch r.algorithm {
	case "FixedWindow":
		if oldest = c.opened; now >= c.opened+r.period {
			oldest = now + 1
		}
	case "SlidingWindow":
		c.opened += (now - c.opened) / r.period * r.period
		oldest = c.opened - r.period
	}
	c.hits = slices.DeleteFunc(slices.Clone(c.hits), func(h hit) bool { return h.at < oldest })
	if len(c.hits) == 0 {
		c.opened = now
	}
	c.latest = now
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
		return -floor(new(big.Rat).Neg(&c.debt))
	case "SlidingWindow":
		weight := big.NewRat(c.opened+r.period-c.latest, r.period)
		return present + floor(weight.Mul(weight, big.NewRat(past, 1)))
	}
	return present
}

func floor(x *big.Rat) int64 { return new(big.Int).Div(x.Num(), x.Denom()).Int64() }

func (c counter) remaining(r rule) int64 { return max(r.burst-c.used(r), 0) }

func (c counter) charged(cost int64) counter {
	c.debt = *new(big.Rat).Add(&c.debt, big.NewRat(cost, 1))
	c.hits = append(slices.Clone(c.hits), hit{c.latest, cost})
	return c
}
