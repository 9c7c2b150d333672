package core

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/redisstore"
)

const (
	ledgerPause   = 200 * time.Millisecond
	ledgerSenders = 128 // enough to fill batches
	debtSize      = 300 // bytes, besides its name and key
)

// ledger holds the quota usage that Redis missed, and adds it once Redis is back.
// Other limits are soon forgotten; a month's quota is not.
type ledger struct {
	redis  *redisstore.Store
	budget int // bytes

	mu      sync.Mutex
	debts   map[debt]int64
	size    int
	timer   *time.Timer // set while a payment is due or under way
	closed  bool
	payment sync.Mutex
}

// debt is usage of one counter in one period.
type debt struct {
	name, key string
	spec      algo.Spec
	periodEnd int64
	// doubt is set if the call that failed may have reached Redis all the same.
	doubt *redisstore.Doubt
}

func (d *debt) size() int { return debtSize + len(d.name) + len(d.key) }

// hasRoom reports whether usage of op can be noted.
func (g *ledger) hasRoom(op *algo.Op) bool {
	d := g.debtOf(op, g.redis.Now(op), nil)
	g.mu.Lock()
	defer g.mu.Unlock()
	_, known := g.debts[d]
	return known || g.size+d.size() <= g.budget
}

func (g *ledger) debtOf(op *algo.Op, at int64, cause error) debt {
	d := debt{name: op.Name, key: op.Key, spec: op.Spec}
	_, d.periodEnd = op.Calendar.Bounds(at)
	d.doubt, _ = errors.AsType[*redisstore.Doubt](cause)
	return d
}

// note records that op was admitted here, because of cause.
func (g *ledger) note(op *algo.Op, cause error) {
	g.add(g.debtOf(op, g.redis.Now(op), cause), op.Cost)
}

// correct records a Settle op. A refund belongs to the period of its charge.
func (g *ledger) correct(op *algo.Op, chargedAt int64, cause error) {
	if op.Cost > 0 {
		g.note(op, cause)
	} else {
		g.add(g.debtOf(op, chargedAt, cause), op.Cost)
	}
}

func (g *ledger) add(d debt, amount int64) {
	d.name, d.key = strings.Clone(d.name), strings.Clone(d.key)
	g.mu.Lock()
	defer g.mu.Unlock()
	if _, known := g.debts[d]; !known {
		g.size += d.size()
	}
	g.debts[d] = min(g.debts[d]+amount, MaxCount)
	if g.timer == nil && !g.closed {
		g.timer = time.AfterFunc(ledgerPause, g.payAndRepeat)
	}
}

// take removes a debt, and returns its amount.
func (g *ledger) take(d debt) int64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	amount, known := g.debts[d]
	if known {
		delete(g.debts, d)
		g.size -= d.size()
	}
	return amount
}

func (g *ledger) list() []debt {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Keys(g.debts))
}

// forget drops the debts of a counter that is being reset.
func (g *ledger) forget(op *algo.Op) {
	for _, d := range g.list() {
		if op.SameCounter(&algo.Op{Name: d.name, Key: d.key, Spec: d.spec}) {
			g.take(d)
		}
	}
}

func (g *ledger) payAndRepeat() {
	start := time.Now()
	g.payAll(context.Background())
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.timer = nil; len(g.debts) > 0 && !g.closed {
		// A long list is not gone through again and again while Redis is down.
		g.timer = time.AfterFunc(ledgerPause+min(4*time.Since(start), time.Duration(len(g.debts))*5*time.Microsecond), g.payAndRepeat)
	}
}

func (g *ledger) payAll(ctx context.Context) {
	g.payment.Lock()
	defer g.payment.Unlock()
	debts := g.list()
	var senders sync.WaitGroup
	for part := range slices.Chunk(debts, len(debts)/ledgerSenders+1) {
		senders.Go(func() {
			for _, d := range part {
				if ctx.Err() == nil {
					g.pay(ctx, d)
				}
			}
		})
	}
	senders.Wait()
}

// pay adds one debt to Redis, or leaves it in the ledger.
func (g *ledger) pay(ctx context.Context, d debt) {
	ops := []algo.Op{{Name: d.name, Key: d.key, Spec: d.spec}}
	op := &ops[0]
	void := g.redis.Now(op) >= d.periodEnd
	if d.doubt != nil && !void {
		var err error
		if void, err = d.doubt.Charged(ctx); err != nil {
			return
		}
	}
	if op.Cost = g.take(d); op.Cost == 0 || void {
		return
	}
	op.At = 1 << 53 // a refund is of this period, whenever that began
	if err := g.redis.Do(context.WithoutCancel(ctx), algo.Settle, ops); err != nil || op.Err != nil {
		d.doubt, _ = errors.AsType[*redisstore.Doubt](op.Err)
		g.add(d, op.Cost)
	}
}

// close makes a last try, and returns how many debts are lost.
func (g *ledger) close(patience time.Duration) int {
	g.mu.Lock()
	if g.closed = true; g.timer != nil {
		g.timer.Stop()
	}
	g.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	g.payAll(ctx)
	return len(g.list())
}
