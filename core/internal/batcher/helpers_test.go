package batcher

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	ms      = time.Millisecond
	timeout = 160 * ms
	step    = timeout / steps // how long the watchdog sleeps
)

var errRefused = errors.New("connection refused")

// behaviour is what the fake server does with a flight.
type behaviour func(ctx context.Context) error

func answerAfter(d time.Duration) behaviour { return failAfter(d, nil) }

func failAfter(d time.Duration, err error) behaviour {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func refuse(context.Context) error { return errRefused }

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

// fixture is a batcher and the fake server behind it. Calls are numbered from 1, and times count from its start.
type fixture struct {
	t       *testing.T
	batcher *Batcher[int]
	began   time.Time
	calls   int

	mu         sync.Mutex
	behaviours []behaviour
	sent       []sentFlight
	heard      []Event
	senders    int
}

type sentFlight struct {
	at    time.Duration
	calls []int
}

// result is how a call ended. It may be read once done is closed.
type result struct {
	done       chan struct{}
	took, left time.Duration
	err        error
}

func (r *result) wait() *result {
	<-r.done
	synctest.Wait()
	return r
}

// simulate runs a test on a fake clock. The test fails if a goroutine outlives Close.
func simulate(t *testing.T, test func(t *testing.T, f *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, began: time.Now()}
		f.batcher = New(Config[int]{Timeout: timeout, NewSender: f.newSender, Notify: f.notify})
		defer f.batcher.Close()
		test(t, f)
	})
}

// serve gives each of the coming flights one behaviour. The last also serves all flights after it.
func (f *fixture) serve(behaviours ...behaviour) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.behaviours = behaviours
}

func (f *fixture) newSender() Sender[int] {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.senders++
	return f
}

func (f *fixture) Send(ctx context.Context, flight *Flight[int]) error {
	f.mu.Lock()
	f.sent = append(f.sent, sentFlight{f.now(), slices.Clone(flight.Calls)})
	behave := f.behaviours[0]
	if len(f.behaviours) > 1 {
		f.behaviours = f.behaviours[1:]
	}
	f.mu.Unlock()
	return behave(ctx)
}

func (f *fixture) notify(e Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.heard = append(f.heard, e)
}

func (f *fixture) now() time.Duration { return time.Since(f.began) }

// sleep lets d pass, and all that is due by then happen.
func (f *fixture) sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (f *fixture) sleepUntil(at time.Duration) { f.sleep(at - f.now()) }

// startWith makes a call, and returns once it is waiting or has ended.
func (f *fixture) startWith(ctx context.Context, work int, patience time.Duration) *result {
	f.calls++
	number, began, r := f.calls, time.Now(), &result{done: make(chan struct{})}
	go func() {
		r.left, r.err = f.batcher.Do(ctx, number, work, patience)
		r.took = time.Since(began)
		close(r.done)
	}()
	synctest.Wait()
	return r
}

func (f *fixture) start() *result { return f.startWith(f.t.Context(), 1, timeout) }

func (f *fixture) call() *result { return f.start().wait() }

// startEachMillisecond makes count calls. That is far enough apart for each to leave alone, while a flight is free.
func (f *fixture) startEachMillisecond(count, work int) (results []*result) {
	for range count {
		results = append(results, f.startWith(f.t.Context(), work, timeout))
		f.sleep(ms)
	}
	return results
}

// openBreaker has three calls refused, which takes no time.
func (f *fixture) openBreaker() {
	f.serve(refuse)
	for range 3 {
		f.call()
	}
	require.True(f.t, f.isOpen())
}

func (f *fixture) isOpen() bool {
	f.batcher.mu.Lock()
	defer f.batcher.mu.Unlock()
	return f.batcher.breaker.isOpen()
}

func (f *fixture) flights() []sentFlight {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.sent)
}

func (f *fixture) probeTimes() (times []time.Duration) {
	for _, flight := range f.flights() {
		if len(flight.calls) == 0 {
			times = append(times, flight.at)
		}
	}
	return times
}

func (f *fixture) senderCount() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.senders
}

// expectEvents checks what Notify has heard since the last check.
func (f *fixture) expectEvents(want ...Event) {
	f.t.Helper()
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	require.Equal(f.t, want, f.heard)
	f.heard = nil
}
