package redisstore

import "time"

const (
	minWindow  = 2  // batches in flight: one for Redis to run while Go fills the next
	maxWindow  = 8  // on a slow link
	maxWorkers = 16 // counting those stuck on a connection that hangs
	// Each further batch in flight needs this much round trip to hide in.
	windowStep = 125 * time.Microsecond
)

// pace is what a lane has seen of its link and its load.
type pace struct {
	lastSend, lastReply time.Duration
	rtt                 time.Duration // of the last batch
	link                time.Duration // the shortest round trip lately, less Redis's work
	linkSeen            time.Duration
	load                int  // calls sent, less those that a calm rate accounts for
	crowded             bool // the last batch had company
}

// window is how many batches may be in flight.
func (l *lane) window() int { return min(minWindow+int(l.link/windowStep), maxWindow) }

// heard notes a reply to a batch that left at sentAt.
func (l *lane) heard(b *batch, sentAt, now time.Duration) {
	l.lastReply, l.rtt = now, now-sentAt
	l.crowded = len(b.requests) > 1 || len(l.flying) > 1 || len(l.queue) > 0
	link := max(l.rtt-time.Duration(b.work)*3*time.Microsecond, 0)
	if link <= l.link || now-l.linkSeen > time.Second || l.linkSeen == 0 {
		l.link, l.linkSeen = link, now
	}
}

// busy counts b, and reports whether the lane has been sending over 50,000 calls a second for a while.
func (l *lane) busy(b *batch, now time.Duration) bool {
	const perCall, threshold = 20 * time.Microsecond, 5000
	l.load = min(max(l.load-int((now-l.lastSend)/perCall), 0)+len(b.requests), 2*threshold)
	l.lastSend = now
	return l.load > threshold
}
