package core

import (
	"sync"
	"time"
)

// background runs work that no caller waits for, so that Close can. Unlike with a
// sync.WaitGroup, more may start while Close is waiting.
type background struct {
	mu      sync.Mutex
	running int
	idle    chan struct{} // closed when running falls to 0
}

func (b *background) start(work func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.running == 0 {
		b.idle = make(chan struct{})
	}
	b.running++
	go func() {
		defer b.finish()
		work()
	}()
}

func (b *background) finish() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running--
	if b.running == 0 {
		close(b.idle)
	}
}

// wait returns when nothing is running, or after patience.
func (b *background) wait(patience time.Duration) {
	b.mu.Lock()
	idle := b.idle
	b.mu.Unlock()
	if idle != nil {
		awaitFor(idle, patience)
	}
}
