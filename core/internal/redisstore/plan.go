package redisstore

import (
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core/internal/algo"
)

// call is one run of the script: the requests of a batch whose keys may go together.
type call struct {
	requests []int // indexes in the batch
	solo     bool
	keys     []string
	specs    []spec
	steps    []step
	follower []int // for each of requests, the next identical one in its step, or 0
	writes   bool
	quota    bool
	sets     bool
	script   *script

	receipt     string // its key, if the call has one
	checkRights bool
	source      bool // send the script itself, which Redis has lost
	unsure      bool // an earlier attempt may have run
	cmd         *redis.Cmd
}

// spec is all of an op but its key. Ops mostly share one, so it is sent once.
type spec struct {
	mode   algo.Mode
	op     *algo.Op
	at     uint16 // on the wire
	bounds algo.Bounds
}

// step is an op on the wire. Identical one-op requests share a step.
type step struct {
	key, spec, count uint8
	first, last      int // positions in call.requests
}

// planner holds a worker's buffers.
type planner struct {
	calls   []*call
	byGroup map[string]*call
	byKey   map[string]keyUse
}

// keyUse is a key's place in its call, and the last step that touched it.
type keyUse struct{ index, step uint8 }

// plan sorts b's requests into calls, and hands back those that span groups.
func (p *planner) plan(b *batch, g grain, spanning error) []*call {
	if p.byKey == nil {
		p.byGroup, p.byKey = map[string]*call{}, map[string]keyUse{}
	}
	clear(p.byGroup)
	p.calls = p.calls[:0]
	var shared *call
	for i := range b.requests {
		r := &b.requests[i]
		keys := b.keys[r.from:r.to]
		var c *call
		switch {
		case r.gone:
			continue
		case r.solo:
			c = p.newCall()
			c.solo = true
		case g == anyKeys:
			if shared == nil {
				shared = p.newCall()
			}
			c = shared
		case !g.joins(keys):
			r.err = spanning
			continue
		default:
			group := g.group(keys[0])
			if c = p.byGroup[group]; c == nil {
				c = p.newCall()
				p.byGroup[group] = c
			}
		}
		c.requests = append(c.requests, i)
	}
	for _, c := range p.calls {
		p.layOut(b, c)
	}
	return p.calls
}

func (p *planner) newCall() *call {
	n := len(p.calls)
	p.calls = slices.Grow(p.calls, 1)[:n+1]
	if p.calls[n] == nil {
		p.calls[n] = new(call)
	}
	c := p.calls[n]
	*c = call{script: lightScript, requests: c.requests[:0], keys: c.keys[:0], specs: c.specs[:0], steps: c.steps[:0], follower: c.follower[:0]}
	return c
}

// layOut lists each key and spec of c once, and merges identical requests.
func (p *planner) layOut(b *batch, c *call) {
	for at, index := range c.requests {
		r := &b.requests[index]
		c.writes = c.writes || r.mode != algo.Peek
		c.follower = append(c.follower, 0)
		for i := r.from; i < r.to; i++ {
			op, key := &b.ops[i], b.keys[i].key
			c.quota = c.quota || op.Kind == algo.Quota
			if c.sets = c.sets || op.Kind >= algo.Log; c.sets || op.Cost < 0 {
				c.script = fullScript
			}
			next := step{spec: c.specIndex(r.mode, op), first: at, last: at}
			if i == r.to-1 || r.mode > algo.Peek {
				next.count = 1
			}
			use, seen := p.byKey[key]
			if !seen {
				use.index, c.keys = uint8(len(c.keys)), append(c.keys, key)
			} else if prev := &c.steps[use.step]; prev.spec == next.spec && r.mergeable(op) &&
				b.requests[c.requests[prev.first]].mergeable(op) {
				c.follower[prev.last], prev.last = at, at
				prev.count++
				continue
			}
			next.key, use.step = use.index, uint8(len(c.steps))
			c.steps = append(c.steps, next)
			if len(c.requests) > 1 {
				p.byKey[key] = use
			}
		}
	}
	clear(p.byKey)
}

func (r *request) mergeable(op *algo.Op) bool {
	return r.to-r.from == 1 && r.mode <= algo.Peek && op.Kind != algo.InFlight
}

func (c *call) specIndex(mode algo.Mode, op *algo.Op) uint8 {
	const lookBack = 8 // where every op has a cost of its own, searching gains nothing
	if mode != algo.Settle {
		for i := len(c.specs) - 1; i >= max(len(c.specs)-lookBack, 0); i-- {
			if s := &c.specs[i]; s.mode == mode && s.op.Cost == op.Cost && s.op.Lease == op.Lease && s.op.Spec == op.Spec {
				return uint8(i)
			}
		}
	}
	c.specs = append(c.specs, spec{mode: mode, op: op})
	return uint8(len(c.specs) - 1)
}
