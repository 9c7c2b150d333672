package metrickit

import (
	"maps"
	"sync"
)

// Breakers follows the breakers of Redis nodes. It hears of a node when that first fails.
type Breakers struct {
	mu sync.Mutex
	// open holds openings less closings. A count is right in whatever order they are heard, and when several
	// limiters share a node.
	open map[string]int
}

// Health is the hook of that name.
func (b *Breakers) Health(node string, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open == nil {
		b.open = map[string]int{}
	}
	node = label(node)
	if _, known := b.open[node]; !known && len(b.open) >= maxNames {
		node = otherName
	}
	if err != nil {
		b.open[node]++
	} else {
		b.open[node]--
	}
}

// Read returns 1 or 0 for each node, as its breaker is open or not, and their sum.
func (b *Breakers) Read() (nodes map[string]int, open int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	nodes = maps.Clone(b.open)
	for node, n := range nodes {
		nodes[node] = min(max(n, 0), 1)
		open += nodes[node]
	}
	return nodes, open
}
