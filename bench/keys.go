package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// keyStart begins every key, which tells them from a limiter's other Redis keys.
const keyStart = "10."

// makeKeys returns n different keys, shaped like the addresses that limiters
// mostly see, and padded to at least size bytes.
func makeKeys(n, size int) []string {
	keys := make([]string, n)
	for i := range keys {
		key := fmt.Sprintf("%s%d.%d.%d", keyStart, i>>16, i>>8&255, i&255)
		keys[i] = key + strings.Repeat("x", max(size-len(key), 0))
	}
	return keys
}

// picker returns one caller's way to pick among n keys.
func picker(source *rand.Rand, n int, skewed bool) (next func() int) {
	if !skewed {
		return func() int { return source.IntN(n) }
	}
	zipf := rand.NewZipf(source, 1.1, 1, uint64(n-1))
	return func() int { return int(zipf.Uint64()) }
}

// shareOfKeys gives a caller its own part of n keys, and says how many those are.
func shareOfKeys(caller, callers, n int) (next func() int, count int) {
	position := n * caller / callers
	end := n * (caller + 1) / callers
	return func() int {
		position++
		return position - 1
	}, end - position
}
