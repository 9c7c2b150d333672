// Package background runs work that no caller waits for, so that Close can.
package background

import (
	"sync"
	"time"
)

// Group is like a sync.WaitGroup, but more work may start while Wait is waiting. Its zero value is ready for use.
type Group struct {
	mu      sync.Mutex
	running int
	idle    chan struct{} // closed when running falls to 0
}

// Go runs work on a goroutine, and returns a channel that is closed when it is done.
func (g *Group) Go(work func()) <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.running == 0 {
		g.idle = make(chan struct{})
	}
	g.running++
	done := make(chan struct{})
	go func() {
		defer g.finish()
		defer close(done)
		work()
	}()
	return done
}

func (g *Group) finish() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running--
	if g.running == 0 {
		close(g.idle)
	}
}

// Wait returns when nothing is running, or after patience.
func (g *Group) Wait(patience time.Duration) {
	g.mu.Lock()
	idle := g.idle
	g.mu.Unlock()
	if idle != nil {
		Await(idle, patience)
	}
}

// Await returns when done is closed, or after patience.
func Await(done <-chan struct{}, patience time.Duration) {
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-done:
	case <-timer.C:
	}
}
