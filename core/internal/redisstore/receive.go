package redisstore

import (
	"errors"
	"fmt"
	"net"

	"github.com/redis/go-redis/v9"
)

// receive reads c's reply. It returns whether c can safely be sent again, and its error if it is not.
func (w *worker) receive(c *call) (again bool, err error) {
	s := w.lane.store
	reply, err := c.cmd.Text()
	if err == nil {
		ran, now, states, err := readHeader(reply)
		if err != nil {
			return false, err
		}
		w.lane.offset.Store(now - s.elapsed().Microseconds())
		if !ran {
			return true, errTimeout // or our idea of its clock was wrong, and is mended now
		}
		return false, c.replay(w.batch, now, states)
	}
	if !isReply(err) {
		var op *net.OpError
		if (errors.As(err, &op) && op.Op == "dial") || errors.Is(err, redis.ErrClosed) || errors.Is(err, redis.ErrPoolTimeout) {
			return false, err
		}
		c.unsure = c.writes
		return c.receipt != "" || !c.writes, err
	}
	switch {
	case redis.HasErrorPrefix(err, "NOSCRIPT"):
		c.source = true
		return true, err
	case c.unsure: // it may be sent only as it was, receipt and all
		return redis.IsTryAgainError(err), err
	case redis.HasErrorPrefix(err, "CROSSSLOT") && s.grain.CompareAndSwap(int32(anyKeys), int32(sameTag)):
		return false, errRegroup
	case c.solo:
		return redis.IsTryAgainError(err), err
	case redis.HasErrorPrefix(err, "CROSSSLOT"), redis.IsTryAgainError(err):
		return false, errSolo // while a slot migrates, only one-key scripts get through
	}
	return false, err
}

// settle leaves c's error, if any, with its requests.
func (w *worker) settle(c *call, err error) {
	if err == nil {
		return
	}
	var unsure *receipt
	if c.unsure {
		unsure = &receipt{route: c.keys[0], key: c.receipt, serial: w.serial}
	}
	for _, i := range c.requests {
		r := &w.batch.requests[i]
		r.err, r.unsure = err, unsure
	}
}

// isReply reports whether err is Redis's own word, after which nothing is in doubt.
func isReply(err error) bool {
	var reply redis.Error
	return errors.As(err, &reply)
}

// wrap names the node in an error of the client's.
func (l *lane) wrap(err error) error {
	// A caller must not take our deadline for its own.
	var timeout interface{ Timeout() bool }
	if errors.Is(err, errTimeout) || (errors.As(err, &timeout) && timeout.Timeout()) {
		return l.timeout()
	}
	return fmt.Errorf("headgate: redis at %s: %w", l.node, err)
}
