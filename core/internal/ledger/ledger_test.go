package ledger

import (
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/memstore"
	"github.com/headgate/headgate/core/internal/redisstore"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

const maxKeys = 100

// fixture is a ledger on a real server.
type fixture struct {
	*Ledger
	t       *testing.T
	server  *redistest.Server
	onBatch func() // runs before each round trip
	full    []string
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, server: redistest.Start(t), onBatch: func() {}}
	store := redisstore.New(redisstore.Config{
		Client: f.server.Client(), Prefix: "hg:", Timeout: time.Minute,
		Logger:   func() *slog.Logger { return slog.New(slog.DiscardHandler) },
		OnHealth: func(string, error) {},
		OnBatch:  func(int) { f.onBatch() },
	})
	t.Cleanup(store.Close)
	f.Ledger = New(store, memstore.New(maxKeys), maxKeys, func(rule string) { f.full = append(f.full, rule) })
	t.Cleanup(func() { f.Close(0) })
	return f
}

// calendar's period began an hour ago, so that it cannot end during a test.
var calendar = algo.Calendar{Unit: algo.Month, Anchored: true, Anchor: time.Now().Add(-time.Hour).UnixMicro()}

// usage returns a quota's op of cost 1.
func usage(rule, key string) *algo.Op {
	spec := algo.Spec{Kind: algo.Quota, N: 1000, Cap: 1000, Period: algo.Month.Span(), Calendar: calendar}
	return &algo.Op{Name: rule, Key: key, Spec: spec, Cost: 1}
}

// stored returns what Redis has counted on op's counter.
func (f *fixture) stored(op *algo.Op) int64 {
	peek := *op
	_, err := f.redis.DoAt(f.t.Context(), algo.Peek, f.redis.Key(op), &peek)
	require.NoError(f.t, err)
	return peek.Used
}

func TestCloseWaitsOnForAsLongAsAccountsArePaid(t *testing.T) {
	const accounts, patience = 4, 300 * time.Millisecond
	f := newFixture(t)
	// Each payment outlasts the patience, and only then can the next account be paid.
	holds := make(chan func(worked bool), accounts)
	f.onBatch = func() {
		select {
		case release := <-holds:
			time.Sleep(patience + patience/10)
			release(false)
		default:
		}
	}
	for i := range accounts {
		op := usage("plan", strconv.Itoa(i))
		f.OweUsage(op, nil)
		holds <- f.HoldForReset(op)
	}
	releaseFirst := <-holds
	releaseFirst(false)

	assert.Zero(t, f.Close(patience))
	for i := range accounts {
		assert.EqualValues(t, 1, f.stored(usage("plan", strconv.Itoa(i))))
	}
}

func TestCloseGivesUpWhenNothingIsPaid(t *testing.T) {
	f := newFixture(t)
	f.server.Kill()
	f.OweUsage(usage("plan", "a"), nil)
	f.OweUsage(usage("plan", "b"), nil)
	assert.Equal(t, 2, f.Close(50*time.Millisecond))
}

// A service may name a rule for each of its tenants.
func TestManyRulesCannotOutgrowTheBudget(t *testing.T) {
	const rules = 20_000
	f := newFixture(t)
	f.server.Kill()
	for i := range rules {
		f.OweUsage(usage("tenant "+strconv.Itoa(i), "a"), nil)
	}
	assert.Less(t, f.count(), rules/10)
	assert.Len(t, f.full, 1)
}

func TestUsageAddedDuringAPaymentIsPaidOnce(t *testing.T) {
	f := newFixture(t)
	op := usage("plan", "a")
	more := make(chan *algo.Op, 1)
	more <- op
	f.onBatch = func() {
		select {
		case op := <-more:
			f.OweUsage(op, nil)
		default:
		}
	}
	f.OweUsage(op, nil)
	assert.Zero(t, f.Close(time.Minute))
	assert.EqualValues(t, 2, f.stored(op))
}
