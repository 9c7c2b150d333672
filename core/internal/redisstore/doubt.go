package redisstore

import (
	"context"
	"errors"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

// receipt is where a call that ran left its reply. With it a call can be sent
// again and be charged once, and one that failed can be asked about.
type receipt struct {
	route, key string // the call's first key, and the receipt's if it had one
	serial     uint64
}

// receiptTTL outlasts the last resend, and for a quota most outages too.
func (s *Store) receiptTTL(quota bool) time.Duration {
	ttl := max(2*s.cfg.Timeout, 100*time.Millisecond)
	if quota {
		ttl += time.Minute
	}
	return ttl
}

// Doubt is the error of a Quota op that may have been charged all the same.
type Doubt struct {
	error
	lane    *lane
	batch   *batch
	request int
	op      int
}

// Unwrap returns the failure.
func (d *Doubt) Unwrap() error { return d.error }

var errUnderWay = errors.New("headgate: the call is still under way")

// failed gives err to ops. b, if not nil, is the batch that held them.
func (l *lane) failed(ops []algo.Op, err error, b *batch, request int) {
	for i := range ops {
		ops[i].Outcome = algo.Outcome{Err: err}
		if b != nil && ops[i].Kind == algo.Quota {
			b.refs.Add(1) // never released: the collector gets it, not the pool
			ops[i].Err = &Doubt{err, l, b, request, i}
		}
	}
}

// Charged finds out whether the op was charged. Where nothing can tell any
// more, it says yes, so that the op is charged at most once. After an error, ask again later.
func (d *Doubt) Charged(ctx context.Context) (bool, error) {
	l, b, s := d.lane, d.batch, d.lane.store
	l.mu.Lock()
	over, sent := b.finished && (b.returned || !b.sent), b.sent
	l.mu.Unlock()
	if !over {
		return false, errUnderWay
	}
	r := b.requests[d.request]
	switch {
	case !sent || r.gone:
		return false, nil
	case r.err == nil: // the reply came late
		return r.mode == algo.Settle || b.ops[r.from+d.op].Charged, nil
	case r.unsure == nil:
		return false, nil
	case r.unsure.key == "" || s.elapsed()-b.born > s.receiptTTL(true):
		return true, nil
	case s.elapsed() < b.deadline: // until then, a copy on its way may yet run
		return false, errUnderWay
	}
	// With its time long past, the call returns its receipt or nothing.
	ask := call{script: lightScript, keys: []string{r.unsure.route}, receipt: r.unsure.key, source: true}
	cmd := ask.command(ctx, header{serial: r.unsure.serial}, 0)
	if err := s.cfg.Client.Process(ctx, cmd); err != nil {
		return false, err
	}
	reply, _ := cmd.Text() // anything else is malformed
	ran, _, _, err := readHeader(reply)
	return ran, err
}

// Now estimates the clock of the node that holds op's counter.
func (s *Store) Now(op *algo.Op) int64 {
	if s.cfg.Clock != nil {
		return s.cfg.Clock()
	}
	return s.elapsed().Microseconds() + s.laneFor(counterOf(s.cfg.Prefix, op).key).offset.Load()
}
