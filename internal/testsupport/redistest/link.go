package redistest

import (
	"bytes"
	"net"
	"regexp"
	"sync"
	"sync/atomic"
	"time"
)

// scriptCall matches the start of an EVAL or EVALSHA on the wire.
var scriptCall = regexp.MustCompile(`(?i)\*\d+\r\n\$\d+\r\neval(sha)?(_ro)?\r\n`)

const chunkSize = 32 << 10

// A link is one connection through a Proxy.
type link struct {
	proxy          *Proxy
	client, server net.Conn

	dead   atomic.Bool // It lost bytes to Hang.
	stale  atomic.Bool // The next request closes it.
	doomed atomic.Bool // The next reply closes it.

	closeOnce sync.Once
	closed    chan struct{}
}

// A reply is a chunk from the server, and the time to pass it on.
type reply struct {
	data []byte
	due  time.Time
}

// run returns once the link is closed. Replies wait in a queue, so that their
// delays overlap as they do on a long wire.
func (l *link) run() {
	queue := make(chan reply, 1024)
	var wg sync.WaitGroup
	wg.Go(func() { l.readReplies(queue) })
	wg.Go(func() { l.writeReplies(queue) })
	l.forwardRequests()
	wg.Wait()
}

func (l *link) close() {
	l.closeOnce.Do(func() {
		close(l.closed)
		_ = l.client.Close()
		_ = l.server.Close()
	})
}

// swallows reports whether the bytes just read are lost to Hang.
func (l *link) swallows() bool {
	if l.proxy.hung.Load() {
		l.dead.Store(true)
	}
	return l.dead.Load()
}

func (l *link) forwardRequests() {
	defer l.close()
	buf := make([]byte, chunkSize)
	for {
		n, err := l.client.Read(buf)
		if err != nil || l.stale.Load() {
			return
		}
		if l.swallows() {
			continue
		}
		drop := &l.proxy.dropNext
		if drop.Load() && scriptCall.Match(buf[:n]) && drop.CompareAndSwap(true, false) {
			l.doomed.Store(true)
		}
		if _, err := l.server.Write(buf[:n]); err != nil {
			return
		}
	}
}

func (l *link) readReplies(queue chan<- reply) {
	defer close(queue)
	buf := make([]byte, chunkSize)
	muted := false // It lasts, or later replies would answer the wrong requests.
	for {
		n, err := l.server.Read(buf)
		if err != nil || l.doomed.Load() {
			return
		}
		muted = muted || l.proxy.muted.Load()
		if l.swallows() || muted {
			continue
		}
		due := time.Now().Add(time.Duration(l.proxy.delay.Load()))
		select {
		case queue <- reply{bytes.Clone(buf[:n]), due}:
		case <-l.closed:
			return
		}
	}
}

func (l *link) writeReplies(queue <-chan reply) {
	var alarm alarm
	defer alarm.close()
	for r := range queue {
		if !l.sleepUntil(r.due, &alarm) || !l.waitWhileHeld() {
			return
		}
		if _, err := l.client.Write(r.data); err != nil {
			break
		}
	}
	// The client must not learn of the server's end through a dead or stale link.
	if !l.dead.Load() && !l.stale.Load() {
		l.close()
	}
}

// waitWhileHeld reports false if the link closed first.
func (l *link) waitWhileHeld() bool {
	for l.proxy.held.Load() {
		select {
		case <-time.After(time.Millisecond):
		case <-l.closed:
			return false
		}
	}
	return true
}

// sleepUntil reports false if the link closed first. Go's timers can be a
// millisecond late, so the last stretch is left to the alarm.
func (l *link) sleepUntil(due time.Time, alarm *alarm) bool {
	const lastStretch = 5 * time.Millisecond
	if d := time.Until(due) - lastStretch; d > 0 {
		select {
		case <-time.After(d):
		case <-l.closed:
			return false
		}
	}
	if d := time.Until(due); d > 0 && alarm.sleep(d) != nil {
		time.Sleep(time.Until(due))
	}
	return true
}
