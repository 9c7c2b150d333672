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
	hand    int // where expiry and eviction look next
	periods algo.PeriodCache
	_       [16]byte // to fill two cache lines
}

// entry is a counter, or one of the records beside it. Its fields are ordered to take the fewest bytes.
type entry struct {
	id      ID
	state   algo.State
	next    int32  // 1 + index of the chain's next entry
	expires uint32 // in ticks
	// own and all are the recent costs of this process and of all, as far as Redis's answers tell.
	own, all float32
	// roundedUp is by how much weighing has overcharged, in parts of unit.
	roundedUp uint16
	rule      uint16 // its number in Store.rules
	worth     uint8  // see evict.go
	answers   uint8  // from Redis, up to trustedAnswers
	// countedHere is set if the counter was charged in Redis's place, and Redis has not spoken since.
	countedHere bool
}

func (sh *shard) head(id ID) *int32 { return &sh.heads[id.hi>>8&uint64(len(sh.heads)-1)] }

func (sh *shard) find(id ID) *entry {
	if len(sh.heads) == 0 {
		return nil
	}
	for i := *sh.head(id); i != 0; {
		e := &sh.entries[i-1]
		if e.id == id {
			return e
		}
		i = e.next
	}
	return nil
}

// link returns the pointer to id's entry, or the zero that ends its chain.
func (sh *shard) link(id ID) *int32 {
	p := sh.head(id)
	for *p != 0 && sh.entries[*p-1].id != id {
		p = &sh.entries[*p-1].next
	}
	return p
}

func (sh *shard) add(id ID) *entry {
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
	p := sh.head(id)
	sh.entries = append(sh.entries, entry{id: id, next: *p})
	*p = int32(n + 1)
	return &sh.entries[n]
}

// remove takes out an entry that exists.
func (sh *shard) remove(id ID) {
	p := sh.link(id)
	at, last := *p, len(sh.entries)
	*p = sh.entries[at-1].next
	if int(at) != last {
		*sh.link(sh.entries[last-1].id) = at
		sh.entries[at-1] = sh.entries[last-1]
	}
	sh.entries = sh.entries[:last-1]
}
