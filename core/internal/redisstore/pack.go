package redisstore

import "github.com/headgate/headgate/core/internal/algo"

// packer packs the requests of one flight into runs. A sender keeps one, for the sake of its maps.
type packer struct {
	layout layout
	runs   []*run
	latest map[runGroup]*run // the run that the group's next request may join
	byKey  map[string]place  // the counters of the runs that decide
	spare  []counter         // for regroup
}

// runGroup is the same for requests that may share a run.
type runGroup struct {
	script scriptKind
	keys   string
}

// place is where a key is among a run's counters.
type place struct {
	run   *run
	index uint8
}

// pack returns the runs for requests. It leaves out those whose callers have gone.
func pack(requests []*request, l layout) []*run { return new(packer).pack(requests, l) }

func (p *packer) pack(requests []*request, l layout) []*run {
	// Clearing a map takes time in proportion to the most that it has held.
	if p.byKey == nil || len(p.byKey) > 2*runWork {
		p.latest = map[runGroup]*run{}
		p.byKey = map[string]place{}
	}
	clear(p.latest)
	clear(p.byKey)
	p.layout = l
	p.runs = nil
	for _, r := range requests {
		r.mu.Lock()
		if r.state == queued {
			p.addLocked(r)
		}
		r.mu.Unlock()
	}
	for _, r := range p.runs {
		someHaveSeveralOps := len(r.counterOf) > len(r.requests)
		if r.script == decideScript && len(r.requests) > 1 && someHaveSeveralOps {
			p.regroup(r)
		}
	}
	return p.runs
}

// addLocked puts r in a run. It needs r's lock.
func (p *packer) addLocked(r *request) {
	if !p.layout.joins(r.keys) {
		// The layout was not known yet when the request was made.
		r.state = failed
		r.err = errResubmit
		return
	}
	into := p.runFor(r)
	r.state = packed
	r.run = into
	into.requests = append(into.requests, r)
	into.writes = into.writes || r.writes()
	for i := range r.ops {
		op := &r.ops[i]
		index := p.counterFor(into, r, i)
		into.counterOf = append(into.counterOf, index)
		into.hasQuota = into.hasQuota || op.Kind == algo.Quota
		into.hasSlots = into.hasSlots || op.Kind == algo.InFlight
		c := &into.counters[index]
		c.joint = c.joint || len(r.ops) > 1
		if r.mode == algo.Take {
			c.amount = min(c.amount+op.Cost, algo.MaxCount+1) // any more is as costly, and this is exact in Lua
		}
	}
}

// runFor returns the run that r is to join.
func (p *packer) runFor(r *request) *run {
	script, work := r.script(), r.work()
	if r.oneKey || r.receiptOf != nil {
		alone := newRun(script)
		alone.oneKey = true
		p.runs = append(p.runs, alone)
		return alone
	}
	group := runGroup{script, p.layout.group(r.keys[0])}
	into := p.latest[group]
	if into == nil || into.work+work > runWork || p.hasOtherSpec(into, r) {
		next := newRun(script)
		if into != nil {
			next.ordinal = into.ordinal + 1
		}
		into = next
		p.latest[group] = into
		p.runs = append(p.runs, into)
	}
	into.work += work
	return into
}

// hasOtherSpec reports whether one of r's keys is in the run under another limit, as when a limit has just changed.
func (p *packer) hasOtherSpec(into *run, r *request) bool {
	for i := range r.ops {
		if at := p.byKey[r.keys[i].Text]; at.run == into && *into.counters[at.index].spec != r.ops[i].Spec {
			return true
		}
	}
	return false
}

// counterFor returns the index among the run's counters of r's op at i, adding it if need be.
func (p *packer) counterFor(into *run, r *request, i int) uint8 {
	key, op := r.keys[i], &r.ops[i]
	index := uint8(len(into.counters))
	if into.script == decideScript && !into.oneKey {
		if at := p.byKey[key.Text]; at.run == into {
			return at.index
		}
		p.byKey[key.Text] = place{into, index}
	}
	c := counter{key: key.Text, spec: &op.Spec}
	if !into.oneKey && op.Kind == algo.Quota {
		c.previous = key.Text + PreviousSuffix
	}
	if !into.oneKey && r.touchesBlock(op) {
		c.block = key.Text + blockSuffix
	}
	into.counters = append(into.counters, c)
	return index
}

// touchesBlock reports whether op sets or removes a block, or must tell one from a lockout.
func (r *request) touchesBlock(op *algo.Op) bool {
	mayLiftLockout := op.Lockout > 0 && (op.Cost < 0 || r.sweep != 0)
	return op.Kind != algo.InFlight && (r.mode == algo.Block || r.mode == algo.Unblock || r.mode == algo.Reset || mayLiftLockout)
}

// regroup puts the counters of each request's first op together, then those of its second, and so on.
// They mostly share a limit, which is then sent and read once and not for each of them.
func (p *packer) regroup(r *run) {
	var moved [runWork]uint8 // 1 + each counter's new index
	p.spare = append(p.spare[:0], r.counters...)
	before := p.spare
	r.counters = r.counters[:0]
	for nth := 0; len(r.counters) < len(before); nth++ {
		counterOf := r.counterOf
		for _, request := range r.requests {
			if nth < len(request.ops) && moved[counterOf[nth]] == 0 {
				r.counters = append(r.counters, before[counterOf[nth]])
				moved[counterOf[nth]] = uint8(len(r.counters))
			}
			counterOf = counterOf[len(request.ops):]
		}
	}
	for i, index := range r.counterOf {
		r.counterOf[i] = moved[index] - 1
	}
}
