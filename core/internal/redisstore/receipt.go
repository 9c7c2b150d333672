package redisstore

import (
	"crypto/rand"
	"encoding/binary"
	"strconv"
	"time"

	"github.com/headgate/headgate/core/internal/algo"
)

// NoCallerTag follows the prefix in a key that belongs to no caller. Escaping keeps any caller's tag from being the same.
const NoCallerTag = "{%%}"

const (
	// After idleTime a connection may have been closed unnoticed, so every run gets a receipt and can be sent again.
	idleTime = 50 * time.Millisecond

	// On one server a sender needs only a few receipts, so they can outlast a long outage.
	sharedReceiptTTL = time.Hour
	// On shards each caller needs its own. A quota's outlasts a failover, and any other a lease.
	quotaReceiptTTL = time.Minute
	otherReceiptTTL = algo.LeaseTime * time.Microsecond
)

// receipt is a key in which a run leaves its reply. With it the run can be sent again and be applied
// once, and a reply that was lost can be fetched. The zero receipt is none.
type receipt struct {
	key     string
	id      string // tells the run from earlier ones that used the key
	ttl     time.Duration
	expires time.Time // at the earliest
}

func (r *receipt) exists() bool { return r.key != "" }

// isKept reports whether Redis would still have the receipt. Only then does its absence show that the run has not happened.
func (r *receipt) isKept() bool { return time.Now().Before(r.expires) }

// newReceiptName returns what sets one sender's receipt keys apart. Each of its flights then replaces the receipts of the last.
func newReceiptName() string { return ":r" + rand.Text()[:13] }

// giveReceipts picks the runs for which a lost reply is costly or likely. A receipt for
// every run would triple what Redis replicates.
func (s *sender) giveReceipts(runs []*run, l layout) {
	cfg := &s.node.store.cfg
	now := time.Now()
	idle := now.Sub(s.lastReply) > idleTime
	s.flights++
	for _, r := range runs {
		worthIt := r.hasQuota || r.hasSlots || idle
		if !worthIt || !r.writes || r.oneKey || cfg.NoReceipts {
			continue
		}
		// On shards the key starts with a counter's, so that it is stored beside that.
		key, ttl := r.counters[0].key, otherReceiptTTL
		if l == anyKeys {
			key, ttl = cfg.Prefix+NoCallerTag, sharedReceiptTTL
		} else if r.hasQuota {
			ttl = quotaReceiptTTL
		}
		key += s.receiptName + strconv.Itoa(int(r.script)) + strconv.Itoa(r.ordinal)
		ttl += 2 * cfg.Timeout // it must outlast the run's deadline, however far off that is
		id := string(binary.BigEndian.AppendUint64(nil, s.flights))
		r.mu.Lock()
		r.receipt = receipt{key: key, id: id, ttl: ttl, expires: now.Add(ttl)}
		r.mu.Unlock()
	}
}
