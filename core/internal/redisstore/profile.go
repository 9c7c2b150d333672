package redisstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core/internal/algo"
)

// rightsRetry is how often a node whose user lacks the rights to sorted sets is tried again.
const rightsRetry = time.Second

// profile is what a check of a node has found. It is made at first contact, again after an error, and by each probe.
type profile struct {
	dialect dialect
	scripts *scriptSet
	// readsClock is set if each flight must ask for the time, since the scripts may not.
	readsClock bool
	layout     layout
	setsErr    error // why sorted sets cannot be written
	madeAt     time.Time
}

// prepare returns the profile under which requests are to be sent, checking the node if need be.
func (n *node) prepare(ctx context.Context, requests []*request) (*profile, error) {
	if first := requests[0]; first.about == nil && n != n.store.root {
		n.lastTag.Store(new(first.keys[0].Tag))
	}
	if mustRoute, err := n.learnSlots(ctx); mustRoute {
		return nil, cmp.Or(err, errAgain)
	}

	p := n.profile.Load()
	if p == nil || n.suspect.Load() || p.layout != n.store.layoutFor(false) || (p.setsErr != nil && time.Since(p.madeAt) > rightsRetry) {
		var err error
		p, err = n.check(ctx, n.store.clientWithin(n.store.longestFlight()))
		if isReply(err) && !slices.ContainsFunc(requests, (*request).charges) {
			// It takes no writes, say. Reads and Reset may still work, a key at a time.
			p.layout = singleKey
			refuseIf(requests, errSolo, func(r *request) bool { return len(r.keys) > 1 })
			return p, nil
		} else if err != nil {
			return nil, err
		}
	}
	if p.setsErr != nil || !n.usesSets.Load() {
		if slices.ContainsFunc(requests, (*request).writesSet) {
			n.usesSets.Store(true)
		}
	}
	if p.setsErr != nil && refuseIf(requests, p.setsErr, (*request).writesSet) == len(requests) {
		return nil, p.setsErr
	}
	return p, nil
}

func (r *request) writesSet() bool {
	return r.charges() && slices.ContainsFunc(r.ops, func(op algo.Op) bool { return op.Kind.IsSortedSet() })
}

// refuseIf fails the requests that match, unsent, and counts them.
func refuseIf(requests []*request, err error, matches func(*request) bool) (count int) {
	for _, r := range requests {
		if matches(r) {
			r.finish(failed, err)
			count++
		}
	}
	return count
}

// probe tries all that a request may need of the node.
func (n *node) probe(ctx context.Context) error {
	if mustRoute, err := n.learnSlots(ctx); mustRoute {
		return err
	}
	n.store.reloadSlots()
	// Probes follow each other quickly, and must not pile up on connections that hang.
	p, err := n.check(ctx, n.store.clientWithin(2*n.store.cfg.Timeout))
	if err == nil && n.usesSets.Load() {
		return p.setsErr
	}
	return err
}

// check makes the node's profile, in one round trip unless its dialect is news.
// After an error, the profile holds what could be learnt.
func (n *node) check(ctx context.Context, client redis.UniversalClient) (*profile, error) {
	p := &profile{madeAt: time.Now()}
	if last := n.profile.Load(); last != nil {
		p.dialect.noStruct, p.readsClock = last.dialect.noStruct, last.readsClock
	}
	n.suspect.Store(false)
	err := n.tryDialect(ctx, client, p)
	if err != nil && !p.dialect.noStruct && isReply(err) && mentions(err, "'struct'") {
		p.dialect.noStruct = true
		err = n.tryDialect(ctx, client, p)
	}
	if errors.Is(err, errNoClock) {
		p.readsClock = true
		err = n.tryDialect(ctx, client, p)
	}
	if err != nil {
		n.suspect.Store(true)
		return p, n.wrap(err)
	}
	n.profile.Store(p)
	return p, nil
}

var errNoClock = errors.New("its scripts may not ask for the time")

// tryDialect sends every check in one pipeline, and fills in p from the replies.
func (n *node) tryDialect(ctx context.Context, client redis.UniversalClient, p *profile) error {
	s := n.store
	p.dialect.noClock = p.readsClock || s.cfg.Clock != nil
	p.scripts = scriptsFor(p.dialect)
	scratch := func() string { return scratchKey(s.cfg.Prefix, *n.lastTag.Load()) }

	pipe := client.Pipeline()
	stringRights := pipe.Eval(ctx, rightsScript(false), []string{scratch()})
	setRights := pipe.Eval(ctx, rightsScript(true), []string{scratch()})
	verifyNumbers := queueSelfTest(ctx, pipe, p.dialect, scratch())
	readClock := queueClockCheck(ctx, pipe, p, scratch())
	sentAt := time.Now()
	if _, err := pipe.Exec(ctx); err != nil && !isReply(err) {
		return err
	}
	if err := cmp.Or(stringRights.Err(), verifyNumbers()); err != nil {
		return err
	}
	reading, err := readClock()
	if err != nil {
		return err
	}
	n.clock.correct(reading, sentAt)
	s.timekeeper.CompareAndSwap(nil, n)
	p.setsErr = nil
	if err := setRights.Err(); err != nil {
		p.setsErr = n.wrap(err)
	}
	p.layout, err = s.learnLayout(ctx, client)
	return err
}

// queueClockCheck asks for the time, from outside a script or from inside one. It returns a function that reads the reply.
func queueClockCheck(ctx context.Context, pipe redis.Pipeliner, p *profile, key string) func() (micros int64, err error) {
	if p.readsClock {
		cmd := pipe.Time(ctx)
		return func() (int64, error) { return cmd.Val().UnixMicro(), cmd.Err() }
	}
	// With its deadline past, the script that decides gives only the time. Redis then has it at hand for the first request.
	op := algo.Op{Spec: algo.Spec{Kind: algo.Fixed}}
	untimely := queueRun(ctx, pipe, dialect{noStruct: p.dialect.noStruct}, algo.Peek, key, op, timing{})
	return func() (int64, error) {
		text, err := untimely.cmd.Text()
		if isReply(err) && !isRefusal(err) {
			return 0, errNoClock
		} else if err != nil {
			return 0, err
		}
		reply, err := parseReply(text)
		return reply.now, err
	}
}
