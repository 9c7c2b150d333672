package redisstore

import (
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/batcher"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

// runWithReceipt packs requests into one run. The fixture's sender counts as idle, so that gets a receipt.
func (f *fixture) runWithReceipt(requests ...*request) *run {
	runs := pack(requests, anyKeys)
	require.Len(f.t, runs, 1)
	f.sender.giveReceipts(runs, anyKeys)
	return runs[0]
}

// sendUnread sends r, and leaves its reply unread.
func (f *fixture) sendUnread(r *run) {
	f.sender.attempt(f.t.Context(), f.store.cfg.Client, f.profile(), []*run{r}, time.Minute)
}

// askAbout has r's caller leave, and finds out what became of its first op.
func (f *fixture) askAbout(r *request) Fate {
	fate := make(chan Fate, 1)
	f.store.unansweredOps(r, []int{0})[0].Then(func(got Fate, _ algo.Outcome) { fate <- got })
	f.store.ResolveUnanswered()
	require.False(f.t, f.store.AnyUnanswered())
	return <-fate
}

func TestRunThatIsSentAgainIsChargedOnce(t *testing.T) {
	f := newFixture(t)
	for kind := algo.Bucket; kind <= algo.InFlight; kind++ {
		for _, size := range []int{1, 50} {
			// The second round's receipt takes the place of the first's.
			for round := int64(1); round <= 2; round++ {
				requests := make([]*request, size)
				for i := range requests {
					op := opFor(kind, strconv.Itoa(size+i), 9)
					op.Lease = uint64(round)
					requests[i] = requestFor(algo.Take, op)
				}
				r := f.runWithReceipt(requests...)
				f.sendUnread(r)
				sendTogether(t, f.sender, []*run{r})

				last := requests[size-1].ops[0]
				require.Equal(t, round, last.Used, "the answer, for %d calls of kind %d", size, kind)
				require.Equal(t, round, f.used(last), "in Redis, for %d calls of kind %d", size, kind)
			}
		}
	}
}

func TestRefundThatIsSentAgainIsGivenOnce(t *testing.T) {
	f := newFixture(t)
	op := opFor(algo.Quota, "a", 9)
	do(t, f.store, algo.Take, op)
	charge := do(t, f.store, algo.Take, op)
	r := f.runWithReceipt(requestFor(algo.Settle, charge.Refund()))
	f.sendUnread(r)
	f.sendUnread(r)
	require.EqualValues(t, 1, f.used(op))
}

func TestQuotaIsAnsweredThroughALostReply(t *testing.T) {
	f := newFixture(t)
	op := opFor(algo.Quota, "a", 9)
	f.proxy.DropNextReply()
	require.EqualValues(t, 1, do(t, f.store, algo.Take, op).Used)
	require.EqualValues(t, 1, f.used(op))
}

func TestRunWithNoReceiptIsNotSentAgainAfterALostReply(t *testing.T) {
	f := newFixture(t)
	op := opFor(algo.Fixed, "a", 9)
	r := pack([]*request{requestFor(algo.Take, op)}, anyKeys)[0]
	f.proxy.DropNextReply()
	f.sendUnread(r)

	again, err := f.sender.receive(r, f.profile(), time.Now())
	require.Error(t, err)
	require.False(t, again)
	require.EqualValues(t, 1, f.used(op))
}

func TestReceiptTellsThatARunWasApplied(t *testing.T) {
	f := newFixture(t)
	op := opFor(algo.Quota, "a", 9)
	call := requestFor(algo.Take, op)
	f.sendUnread(f.runWithReceipt(call))
	require.Equal(t, Applied, f.askAbout(call))
	require.EqualValues(t, 1, f.used(op))
}

func TestRunThatWasAskedAboutBeforeItArrivedNeverRuns(t *testing.T) {
	f := newFixture(t)
	op := opFor(algo.Quota, "a", 9)
	call := requestFor(algo.Take, op)
	delayed := f.runWithReceipt(call)
	require.Equal(t, NotApplied, f.askAbout(call))
	f.sendUnread(delayed)
	require.NoError(t, delayed.cmd.Err())
	require.Zero(t, f.used(op))
}

// A question or a copy that is still on its way would overwrite the next run's receipt.
func TestReceiptKeyIsReusedUnlessSomethingMayStillTouchIt(t *testing.T) {
	f := newFixture(t)
	// All flights of this batcher go through the fixture's sender.
	flights := batcher.New(batcher.Config[*request]{
		Timeout:   time.Minute,
		NewSender: func() batcher.Sender[*request] { return f.sender },
		Notify:    func(batcher.Event) {},
	})
	defer flights.Close()
	hook := make(beforePipeline, 1)
	f.store.cfg.Client.AddHook(redistest.AroundPipeline(hook.around))
	receiptKey := func(meanwhile func(*request)) string {
		r := requestFor(algo.Take, opFor(algo.Quota, "a", 9))
		hook <- func() { meanwhile(r) }
		_, err := flights.Do(t.Context(), r, 1, time.Minute)
		require.NoError(t, err)
		return r.run.receipt.key
	}
	nothing := func(*request) {}

	first := receiptKey(nothing)
	require.Equal(t, first, receiptKey(nothing))
	asked := receiptKey(func(r *request) { r.run.markAsked() })
	require.NotEqual(t, asked, receiptKey(nothing))
	sentTwice := receiptKey(func(*request) { f.proxy.DropNextReply() })
	require.NotEqual(t, sentTwice, receiptKey(nothing))
}

// beforePipeline runs each function that it is sent before the next pipeline.
type beforePipeline chan func()

func (h beforePipeline) around(_ []redis.Cmder, send func() error) error {
	select {
	case f := <-h:
		f()
	default:
	}
	return send()
}

func TestOnlyQuotasSlotsAndIdleSendersLeaveAReceipt(t *testing.T) {
	t.Run("one server", func(t *testing.T) {
		server := redistest.Start(t)
		testReceipts(t, server.Client(), server.Client())
	})
	t.Run("Cluster", func(t *testing.T) {
		cluster := redistest.StartCluster(t, 2, 0)
		testReceipts(t, cluster.Client(), cluster.MasterOf("{a}").Client())
	})
}

// testReceipts makes calls through client for the key "a", which owner holds.
func testReceipts(t *testing.T, client redis.UniversalClient, owner *redis.Client) {
	s := open(t, client, nil)
	for _, kind := range []algo.Kind{algo.Bucket, algo.Fixed, algo.Sliding} {
		got := traceBusyCall(t, s, owner, opFor(kind, "a", 1000))
		require.Empty(t, got.receipts)
		require.Equal(t, map[string]string{"evalsha": "1", "time": "1", "mget": "1", "setrange": "1"}, got.commands)
	}
	require.Len(t, traceBusyCall(t, s, owner, monthlyQuota()).receipts, 1)
	require.Len(t, traceBusyCall(t, s, owner, opFor(algo.InFlight, "a", 1000)).receipts, 1)

	time.Sleep(idleTime + time.Millisecond)
	require.Empty(t, traceCall(t, s, owner, algo.Peek, monthlyQuota()).receipts)
	time.Sleep(idleTime + time.Millisecond)
	require.Len(t, traceCall(t, s, owner, algo.Take, opFor(algo.Fixed, "a", 1000)).receipts, 1)
}

// trace is what one call made a server do.
type trace struct {
	commands map[string]string // how often each ran
	receipts []string
}

var commandCount = regexp.MustCompile(`cmdstat_([a-z_]+)[^:]*:calls=(\d+)`)

func traceCall(t *testing.T, s *Store, owner *redis.Client, mode algo.Mode, op algo.Op) trace {
	ctx := t.Context()
	receipts := func() []string {
		keys, err := owner.Keys(ctx, "hg:*:r?*").Result()
		require.NoError(t, err)
		return keys
	}
	for _, key := range receipts() {
		require.NoError(t, owner.Del(ctx, key).Err())
	}
	require.NoError(t, owner.ConfigResetStat(ctx).Err())
	do(t, s, mode, op)

	commands := map[string]string{}
	for _, match := range commandCount.FindAllStringSubmatch(owner.Info(ctx, "commandstats").Val(), -1) {
		commands[match[1]] = match[2]
	}
	// The first is ours, and go-redis sends the others by itself.
	for _, name := range []string{"config", "cluster", "command", "hello", "client", "ping"} {
		delete(commands, name)
	}
	return trace{commands, receipts()}
}

// traceBusyCall traces a call that closely follows another. It tries again if
// the machine was so slow that the sender went idle, or if a TTL became due.
func traceBusyCall(t *testing.T, s *Store, owner *redis.Client, op algo.Op) trace {
	tickAt := func(at time.Time) int64 { return at.UnixMicro() / renewEvery(&op.Spec) }
	for range 200 {
		began := time.Now()
		op.Lease++
		do(t, s, algo.Take, op)
		op.Lease++
		got := traceCall(t, s, owner, algo.Take, op)
		if time.Since(began) < idleTime && (op.Kind == algo.InFlight || tickAt(began) == tickAt(time.Now())) {
			return got
		}
	}
	t.Fatal("the machine never made two calls in a row quickly")
	return trace{}
}
