package main

import (
	"cmp"
	"hash/maphash"
	"slices"

	"github.com/headgate/headgate/core/inspect"
)

// ranking counts counters, and keeps those that come first in an order. A scan may offer one twice, and it counts once.
// It takes 8 bytes for each that it does not keep.
type ranking struct {
	size    int
	order   func(a, b inspect.Counter) int
	leaders []inspect.Counter
	hashes  []uint64
}

var hashSeed = maphash.MakeSeed()

func (r *ranking) offer(c inspect.Counter) {
	r.hashes = append(r.hashes, maphash.String(hashSeed, c.RedisKey))
	at, _ := slices.BinarySearchFunc(r.leaders, c, r.order)
	if at < r.size && !slices.ContainsFunc(r.leaders, func(kept inspect.Counter) bool { return kept.RedisKey == c.RedisKey }) {
		r.leaders = slices.Insert(r.leaders, at, c)
		r.leaders = r.leaders[:min(len(r.leaders), r.size)]
	}
}

func (r *ranking) count() int64 {
	slices.Sort(r.hashes)
	r.hashes = slices.Compact(r.hashes)
	return int64(len(r.hashes))
}

func byUse(a, b inspect.Counter) int {
	return cmp.Or(cmp.Compare(b.Used, a.Used), cmp.Compare(a.RedisKey, b.RedisKey))
}

// byLockout puts those first who are locked out.
func byLockout(a, b inspect.Counter) int {
	switch {
	case a.LockedOut == b.LockedOut:
		return byUse(a, b)
	case a.LockedOut:
		return -1
	default:
		return 1
	}
}
