package redisstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core/internal/algo"
)

// noScript is the SHA-1 of no script. Asking for it shows whether the user may run EVALSHA.
const noScript = "0000000000000000000000000000000000000000"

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
	// loaded says which scripts the node has run since. Sending the others whole saves a round trip.
	loaded [len(scriptFiles)]atomic.Bool
}

// prepare returns the profile under which requests are to be sent, checking the node if need be.
func (n *node) prepare(ctx context.Context, requests []*request) (*profile, error) {
	if first := requests[0]; first.about == nil && n != n.store.root {
		n.lastTag.Store(new(first.keys[0].Tag))
	}
	if mustRoute, err := n.learnSlots(ctx); mustRoute {
		return nil, cmp.Or(err, errAgain)
	}

	if p := n.currentProfile(); p != nil {
		return p, nil
	}

	// One check serves all the flights of a burst.
	n.checking.Lock()
	defer n.checking.Unlock()
	if p := n.currentProfile(); p != nil {
		return p, nil
	}
	p, err := n.check(ctx, n.store.clientWithin(n.store.longestFlight()))
	if isReply(err) && !slices.ContainsFunc(requests, (*request).charges) {
		// It takes no writes, say. Reads and Reset may still work, a key at a time.
		p.layout = singleKey
		refuseIf(requests, errSolo, func(r *request) bool { return len(r.keys) > 1 })
		return p, nil
	}
	return p, err
}

// currentProfile returns nil if the node must be checked first.
func (n *node) currentProfile() *profile {
	p := n.profile.Load()
	if p == nil || n.suspect.Load() || p.layout != n.store.layoutFor(false) || (p.setsErr != nil && time.Since(p.madeAt) > rightsRetry) {
		return nil
	}
	return p
}

// charges reports whether r needs more of Redis than reading and removing.
func (r *request) charges() bool { return r.writes() && r.mode != algo.Reset }

func (r *request) writesSet() bool {
	return r.charges() && slices.ContainsFunc(r.ops, func(op algo.Op) bool { return op.Kind.IsSortedSet() })
}

// refuseIf fails the requests that match, unsent, and reports whether there were any.
func refuseIf(requests []*request, err error, matches func(*request) bool) (found bool) {
	for _, r := range requests {
		if matches(r) {
			r.finish(failed, err)
			found = true
		}
	}
	return found
}

// probe is a check of a node whose breaker is open.
func (n *node) probe(ctx context.Context) error {
	if mustRoute, err := n.learnSlots(ctx); mustRoute {
		return err
	}
	n.store.reloadSlots()
	// Probes follow each other quickly, and must not pile up on connections that hang.
	_, err := n.check(ctx, n.store.clientWithin(2*n.store.cfg.Timeout))
	return err
}

// check makes the node's profile, in one round trip unless its dialect is news.
// After an error, the profile holds what could be learnt.
func (n *node) check(ctx context.Context, client redis.UniversalClient) (*profile, error) {
	p := &profile{madeAt: time.Now()}
	if last := n.profile.Load(); last != nil {
		p.dialect.noStruct, p.readsClock = last.dialect.noStruct, last.readsClock
	}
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
		return p, n.wrap(err)
	}
	n.profile.Store(p)
	n.suspect.Store(false)
	return p, nil
}

var errNoClock = errors.New("its scripts may not ask for the time")

// tryDialect sends every check in one pipeline, and fills in p from the replies.
func (n *node) tryDialect(ctx context.Context, client redis.UniversalClient, p *profile) error {
	s := n.store
	p.dialect.noClock = p.readsClock || s.cfg.Clock != nil
	p.scripts = scriptsFor(p.dialect)
	scratch := n.scratchKey

	pipe := client.Pipeline()
	stringRights := pipe.Eval(ctx, rightsScript(false), []string{scratch()})
	setRights := pipe.Eval(ctx, rightsScript(true), []string{scratch()})
	bySHA := pipe.EvalSha(ctx, noScript, []string{scratch()})
	verifyNumbers := queueSelfTest(ctx, pipe, p.dialect, scratch())
	readClock := queueClockCheck(ctx, pipe, p, scratch())
	sentAt := time.Now()
	if _, err := pipe.Exec(ctx); err != nil && !isReply(err) {
		return err
	}
	if err := cmp.Or(stringRights.Err(), verifyNumbers()); err != nil {
		return err
	}
	if err := bySHA.Err(); err != nil && !redis.HasErrorPrefix(err, "NOSCRIPT") {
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
	// With its deadline past, a script gives only the time.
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
