package ledger

import (
	"log/slog"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/memstore"
	"github.com/headgate/headgate/core/internal/redisstore"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

const maxKeys = 100

// monthEnd is when the period ends in which each test starts.
var monthEnd = time.Date(2031, time.June, 1, 0, 0, 0, 0, time.UTC).UnixMicro()

// fixture is a ledger on a real server, with a clock that the test moves.
type fixture struct {
	*Ledger
	t      *testing.T
	now    atomic.Int64
	proxy  *redistest.Proxy
	direct *redis.Client // past the proxy
	// beforeTrips holds functions, of which each round trip first runs one.
	beforeTrips chan func()
	full        []string
}

func newFixture(t *testing.T) *fixture {
	server := redistest.Start(t)
	f := &fixture{t: t, proxy: redistest.NewProxy(t, server.Addr), direct: server.Client(), beforeTrips: make(chan func(), 10)}
	f.now.Store(monthEnd - algo.Hour.Span())
	client := redis.NewClient(&redis.Options{Addr: f.proxy.Addr, DialerRetries: 1})
	t.Cleanup(func() { _ = client.Close() })
	store := redisstore.New(redisstore.Config{
		Client: client, Prefix: "hg:", Timeout: time.Minute, Clock: f.now.Load,
		Logger:       func() *slog.Logger { return slog.New(slog.DiscardHandler) },
		OnHealth:     func(string, error) {},
		OnUnanswered: func() { f.AskAboutUnanswered() },
		OnBatch: func(int) {
			select {
			case do := <-f.beforeTrips:
				do()
			default:
			}
		},
	})
	t.Cleanup(store.Close)
	f.Ledger = New(store, memstore.New(maxKeys), maxKeys, func(rule string) { f.full = append(f.full, rule) })
	t.Cleanup(func() { f.Close(0) })
	return f
}

// usage returns a monthly quota's op of cost 1.
func usage(rule, key string) *algo.Op {
	spec := algo.Spec{Kind: algo.Quota, N: 1000, Cap: 1000, Period: algo.Month.Span(), Calendar: algo.Calendar{Unit: algo.Month}}
	return &algo.Op{Name: rule, Key: key, Spec: spec, Cost: 1}
}

// takeAndLoseReply has Redis charge op, and then go out of reach before its reply has come.
func (f *fixture) takeAndLoseReply(op *algo.Op) *redisstore.Unanswered {
	f.stored(op) // This connects, and loads the script.
	f.proxy.Mute()
	go func() {
		assert.Eventually(f.t, func() bool { return f.direct.Exists(f.t.Context(), f.redis.Key(op).Text).Val() == 1 }, time.Minute, time.Millisecond)
		f.proxy.Refuse()
	}()
	unanswered, err := f.redis.DoAt(f.t.Context(), algo.Take, f.redis.Key(op), op)
	require.Error(f.t, err)
	require.Len(f.t, unanswered, 1)
	return &unanswered[0]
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
	var releases []func(worked bool)
	for i := range accounts {
		op := usage("plan", strconv.Itoa(i))
		f.OweUsage(op, nil)
		releases = append(releases, f.HoldForReset(op))
	}
	for _, release := range releases[1:] {
		f.beforeTrips <- func() {
			time.Sleep(patience + patience/10)
			release(false)
		}
	}
	releases[0](false)

	assert.Zero(t, f.Close(patience))
	for i := range accounts {
		assert.EqualValues(t, 1, f.stored(usage("plan", strconv.Itoa(i))))
	}
}

func TestCloseGivesUpWhenNothingIsPaid(t *testing.T) {
	f := newFixture(t)
	f.proxy.Refuse()
	f.OweUsage(usage("plan", "a"), nil)
	f.OweUsage(usage("plan", "b"), nil)
	assert.Equal(t, 2, f.Close(50*time.Millisecond))
}

// A service may name a rule for each of its tenants.
func TestManyRulesCannotOutgrowTheBudget(t *testing.T) {
	const rules = 20_000
	f := newFixture(t)
	f.proxy.Refuse()
	for i := range rules {
		f.OweUsage(usage("tenant "+strconv.Itoa(i), "a"), nil)
	}
	assert.Less(t, f.count(), rules/10)
	assert.Len(t, f.full, 1)
}

func TestUsageAddedDuringAPaymentIsPaidOnce(t *testing.T) {
	f := newFixture(t)
	op := usage("plan", "a")
	f.beforeTrips <- func() { f.OweUsage(op, nil) }
	f.OweUsage(op, nil)
	assert.Zero(t, f.Close(time.Minute))
	assert.EqualValues(t, 2, f.stored(op))
}

// The payment starts the counter in Redis, so a refund that quoted the time of the usage would be older than that.
func TestUsageCanBeRefundedAfterItWasPaid(t *testing.T) {
	f := newFixture(t)
	op := usage("plan", "a")
	op.Cost = 10
	account := f.OweUsage(op, nil)
	f.now.Add(algo.Minute.Span())
	require.NoError(t, f.PayNow(op))

	f.CorrectUsage(account, -4)
	require.NoError(t, f.PayNow(op))
	assert.EqualValues(t, 6, f.stored(op))
}

func TestResetWaitsForAPaymentThatIsOnItsWay(t *testing.T) {
	f := newFixture(t)
	op := usage("plan", "a")
	leaving := make(chan struct{})
	f.beforeTrips <- func() {
		close(leaving)
		time.Sleep(200 * time.Millisecond)
	}
	f.OweUsage(op, nil)
	<-leaving
	done := f.HoldForReset(op)
	defer done(false)
	assert.Zero(t, f.count())
}

func TestReceiptIsFetchedAfterAnOutageInWhichNothingIsOwed(t *testing.T) {
	f := newFixture(t)
	var applied atomic.Bool
	f.takeAndLoseReply(usage("plan", "a")).Then(func(fate redisstore.Fate, _ algo.Outcome) {
		applied.Store(fate == redisstore.Applied)
	})
	time.Sleep(3 * pause)
	f.proxy.Heal()
	assert.Eventually(t, applied.Load, 20*time.Second, 10*time.Millisecond)
}

func TestChargeThatWasAdmittedJustAfterItsPeriodEndedMovesToTheNext(t *testing.T) {
	f := newFixture(t)
	op := usage("plan", "a")
	f.now.Store(monthEnd - 1)
	sent := f.takeAndLoseReply(op)
	f.now.Store(monthEnd + 1)
	f.OweUsage(op, sent)
	f.proxy.Heal()
	require.Zero(t, f.Close(time.Minute))

	_, err := f.redis.DoAt(t.Context(), algo.Usage, f.redis.Key(op), op)
	require.NoError(t, err)
	assert.Zero(t, op.Previous.Used)
	assert.EqualValues(t, 1, op.Used)
}
