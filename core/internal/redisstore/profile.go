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

// rightsRetry is how often a node whose user lacks the rights to sorted sets is tested again, so that granting them takes effect.
const rightsRetry = time.Second

var errTimeIsBarred = errors.New("its scripts may not ask for the time")

// profile is what a test of a node has found. A node is tested at first contact, after it has rejected a run, and
// by each probe. Once a profile is in use, only its atomic fields change.
type profile struct {
	dialect dialect
	scripts *scriptSet
	// timeIsBarred is set if the node's scripts may not ask for the time, so that each attempt must.
	timeIsBarred bool
	layout       layout
	setsErr      error // why sorted sets cannot be written
	madeAt       time.Time
	// loaded says which scripts the node has run since. Sending the others whole saves a round trip.
	loaded   [len(scriptFiles)]atomic.Bool
	outdated atomic.Bool // a run has failed in a way that another test would explain
}

// profileFor returns the profile under which requests are to be sent, and tests the node first if need be.
func (n *node) profileFor(ctx context.Context, requests []*request) (*profile, error) {
	if keys := requests[0].keys; len(keys) > 0 && n != n.store.root {
		n.lastTag.Store(new(keys[0].Tag))
	}
	if p := n.currentProfile(); p != nil {
		return p, nil
	}

	// One test serves all the flights of a burst.
	n.testing.Lock()
	defer n.testing.Unlock()
	if p := n.currentProfile(); p != nil {
		return p, nil
	}
	p, err := n.test(ctx, n.store.clientWithin(n.store.longestFlight()))
	if IsReply(err) && !slices.ContainsFunc(requests, (*request).stores) {
		// The node may only be rejecting writes. Reads and Reset can still work then,
		// a key at a time, since the layout could not be tested.
		p.layout = singleKey
		failIf(requests, errOneKey, func(r *request) bool { return len(r.keys) > 1 })
		return p, nil
	}
	return p, err
}

// currentProfile returns nil if the node must be tested first.
func (n *node) currentProfile() *profile {
	p := n.profile.Load()
	if p == nil || p.outdated.Load() || p.layout != n.store.currentLayout() {
		return nil
	}
	if p.setsErr != nil && time.Since(p.madeAt) > rightsRetry {
		return nil
	}
	return p
}

// probe tests a node whose breaker is open.
func (n *node) probe(ctx context.Context) error {
	n.store.reloadSlots()
	// Probes follow each other quickly, and must not pile up on connections that hang.
	_, err := n.test(ctx, n.store.clientWithin(2*n.store.cfg.Timeout))
	return err
}

// test gives the node a new profile. That takes one round trip, and another for each thing that its Lua
// is first found to lack. After an error, the profile that is returned holds what could be learnt.
func (n *node) test(ctx context.Context, client redis.UniversalClient) (*profile, error) {
	p := &profile{madeAt: time.Now()}
	if last := n.profile.Load(); last != nil {
		p.dialect.noStruct, p.timeIsBarred = last.dialect.noStruct, last.timeIsBarred
	}
	err := n.tryDialect(ctx, client, p)
	if !p.dialect.noStruct && IsReply(err) && mentions(err, "'struct'") {
		p.dialect.noStruct = true
		err = n.tryDialect(ctx, client, p)
	}
	if errors.Is(err, errTimeIsBarred) {
		p.timeIsBarred = true
		err = n.tryDialect(ctx, client, p)
	}
	if err == nil {
		p.layout, err = n.store.learnLayout(ctx, client)
	}
	if err != nil {
		return p, n.wrap(err)
	}
	n.profile.Store(p)
	return p, nil
}

// tryDialect tests the user's rights, the script's arithmetic and the clock in one pipeline, and fills in p from the replies.
func (n *node) tryDialect(ctx context.Context, client redis.UniversalClient, p *profile) error {
	p.dialect.noClock = p.timeIsBarred || n.store.cfg.Clock != nil
	p.scripts = scriptsFor(p.dialect)

	pipe := client.Pipeline()
	stringRights := pipe.Eval(ctx, rightsScript(false), []string{n.scratchKey()})
	setRights := pipe.Eval(ctx, rightsScript(true), []string{n.scratchKey()})
	bySHA := pipe.EvalSha(ctx, noScript, []string{n.scratchKey()})
	verifyNumbers := queueSelfTest(ctx, pipe, p.dialect, n.scratchKey())
	readClock := queueClockReading(ctx, pipe, p, n.scratchKey())
	sentAt := time.Now()
	if _, err := pipe.Exec(ctx); err != nil && !IsReply(err) {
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
	n.store.timekeeper.CompareAndSwap(nil, n)
	if err := setRights.Err(); err != nil {
		p.setsErr = n.wrap(err)
	}
	return nil
}

// queueClockReading asks for the time, from inside a script unless that is barred. It returns a function that reads the reply.
func queueClockReading(ctx context.Context, pipe redis.Pipeliner, p *profile, key string) func() (micros int64, err error) {
	if p.timeIsBarred {
		cmd := pipe.Time(ctx)
		return func() (int64, error) { return cmd.Val().UnixMicro(), cmd.Err() }
	}
	// With its deadline past, a script gives only the time.
	op := algo.Op{Spec: algo.Spec{Kind: algo.Fixed}}
	untimely := queueRun(ctx, pipe, dialect{noStruct: p.dialect.noStruct}, algo.Peek, key, op, timing{})
	return func() (int64, error) {
		text, err := untimely.cmd.Text()
		if IsReply(err) && !isRejection(err) {
			return 0, errTimeIsBarred
		} else if err != nil {
			return 0, err
		}
		reply, err := parseReply(text)
		return reply.now, err
	}
}
