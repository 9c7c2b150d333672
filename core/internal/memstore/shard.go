package memstore

import (
	"slices"
	"sync"

	"github.com/headgate/headgate/core/internal/algo"
)

// shard is a chained hash table over a dense slice. Unlike a map, it can be
// sampled for eviction, stays under 128 bytes a key while it grows, and holds
// no pointers for the collector to follow.
type shard struct {
	mu      sync.Mutex
	heads   []int32 // 1 + index of each chain's first entry
	entries []entry
	logs    map[ID]*log
	hand    int // where sweeping and eviction look next
	periods algo.PeriodCache
	_       [16]byte // to fill two cache lines
}

type entry struct {
	id      ID
	state   algo.State
	next    int32
	expires uint32 // in ticks
	// own and all are the recent costs of this process and of all, as far as Redis's answers tell.
	own, all float32
	// roundedUp is by how much weighing has overcharged, in parts of unit.
	roundedUp uint16
	rule      uint16
	worth     uint8
	answers   uint8 // from Redis, up to trustedAnswers
	// countedHere is set if the counter was charged in Redis's place, and Redis has not spoken since.
	countedHere bool
}

func (sh *shard) head(k ID) *int32 { return &sh.heads[k.hi>>8&uint64(len(sh.heads)-1)] }

func (sh *shard) find(k ID) *entry {
	if len(sh.heads) == 0 {
		return nil
	}
	for i := *sh.head(k); i != 0; {
		e := &sh.entries[i-1]
		if e.id == k {
			return e
		}
		i = e.next
	}
	return nil
}

// link returns the pointer to k's entry, or the zero that ends its chain.
func (sh *shard) link(k ID) *int32 {
	p := sh.head(k)
	for *p != 0 && sh.entries[*p-1].id != k {
		p = &sh.entries[*p-1].next
	}
	return p
}

func (sh *shard) add(k ID) *entry {
	n := len(sh.entries)
	if n == cap(sh.entries) {
		// append would double it, and break the bound on bytes a key.
		sh.entries = append(slices.Grow([]entry(nil), n+n/4+1), sh.entries...)
	}
	if 2*n == len(sh.heads) { // half full at most, which keeps chains short
		sh.heads = make([]int32, max(4*n, 4))
		for i := range sh.entries {
			p := sh.head(sh.entries[i].id)
			sh.entries[i].next, *p = *p, int32(i+1)
		}
	}
	p := sh.head(k)
	sh.entries = append(sh.entries, entry{id: k, next: *p})
	*p = int32(n + 1)
	return &sh.entries[n]
}

// remove takes out an entry that exists.
func (sh *shard) remove(k ID) {
	p := sh.link(k)
	at, last := *p, len(sh.entries)
	*p = sh.entries[at-1].next
	if int(at) != last {
		*sh.link(sh.entries[last-1].id) = at
		sh.entries[at-1] = sh.entries[last-1]
	}
	sh.entries = sh.entries[:last-1]
}
