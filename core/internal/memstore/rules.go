package memstore

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	// maxRules have their bytes counted apart. Any further rules count as one.
	maxRules = 1024
	// longestName is how much of a rule's name is kept for the log.
	longestName = 128
)

// rule is the counters of one name.
type rule struct {
	name     string
	bytes    atomic.Int64
	reported atomic.Bool
}

// rules numbers the names that the store has seen, so that an entry needs only two bytes for its rule.
// Readers take no lock. adding is held to replace the table, and is taken after a shard's lock.
type rules struct {
	adding sync.Mutex
	table  atomic.Pointer[ruleTable] // replaced to add a rule
}

type ruleTable struct {
	numbers map[uint64]uint16 // by the name's hash
	list    []*rule
}

// number returns a rule's place in the list, and adds it if it is new.
func (rs *rules) number(hash uint64, name string) uint16 {
	known := func() (uint16, bool) {
		t := rs.table.Load()
		if n, ok := t.numbers[hash]; ok {
			return n, true
		}
		return maxRules - 1, len(t.list) == maxRules
	}
	if n, ok := known(); ok {
		return n
	}
	rs.adding.Lock()
	defer rs.adding.Unlock()
	if n, ok := known(); ok {
		return n
	}
	old := rs.table.Load()
	n := uint16(len(old.list))
	next := &ruleTable{numbers: maps.Clone(old.numbers), list: slices.Clone(old.list)}
	next.list = append(next.list, &rule{name: strings.Clone(name[:min(len(name), longestName)])})
	next.numbers[hash] = n
	rs.table.Store(next)
	return n
}

func (rs *rules) largest() (number uint16, r *rule) {
	for n, other := range rs.table.Load().list {
		if r == nil || other.bytes.Load() > r.bytes.Load() {
			number, r = uint16(n), other
		}
	}
	return number, r
}

// addBytes adds bytes, which may be negative, to what e's rule takes.
func (s *Store) addBytes(e *entry, bytes int64) {
	s.bytes.Add(bytes)
	s.rules.table.Load().list[e.rule].bytes.Add(bytes)
}
