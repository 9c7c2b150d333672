package background

import (
	"slices"
	"sync"
)

// ForEach calls work for each item, on at most the given number of goroutines, and returns when all are done.
func ForEach[T any](items []T, goroutines int, work func(T)) {
	var working sync.WaitGroup
	for part := range slices.Chunk(items, len(items)/goroutines+1) {
		working.Go(func() {
			for _, item := range part {
				work(item)
			}
		})
	}
	working.Wait()
}
