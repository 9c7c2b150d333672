package rulesfile

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"sync"
	"time"
)

// A watcher polls the path's content, which sees every way of replacing a file, whatever its times and size.
type watcher struct {
	stop context.CancelFunc
	done chan struct{}

	mu       sync.Mutex // held for a whole reload, so that an old reading cannot replace a newer one
	previous reading
	judged   reading
	failure  string // the last one reported, until a success
}

// A reading is the file's bytes, or why there are none.
type reading struct {
	data []byte
	err  error
}

func (r reading) equal(other reading) bool {
	return bytes.Equal(r.data, other.data) && errorText(r.err) == errorText(other.err)
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func (f *File) read() reading {
	// A pipe could block for ever, and cannot be read twice.
	if info, err := os.Stat(f.path); err == nil && !info.Mode().IsRegular() {
		return reading{err: fmt.Errorf("rules file: %s is not a regular file", f.path)}
	}
	data, err := readFile(f.path)
	return reading{data, err}
}

func (f *File) watch(first reading) {
	w := &f.watcher
	ctx, stop := context.WithCancel(context.Background())
	w.stop, w.done, w.previous, w.judged = stop, make(chan struct{}), first, first
	go func() {
		defer close(w.done)
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(f.config.Interval): // a ticker could fire twice at once after a slow read
				f.poll()
			}
		}
	}()
}

func (f *File) poll() {
	w := &f.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	r := f.read()
	settled := r.equal(w.previous) // half a file can be valid, but does not stay
	w.previous = r
	if settled && !r.equal(w.judged) {
		_ = f.judge(r) // reported there
	}
}

// Reload reads the file now, as on SIGHUP, and trusts that it is complete. After an error the running rules stay.
func (f *File) Reload() error {
	w := &f.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	w.previous = f.read()
	return f.judge(w.previous)
}

func (f *File) judge(r reading) error {
	w := &f.watcher
	err := f.install(r)
	repeated := err != nil && err.Error() == w.failure
	w.judged, w.failure = r, errorText(err)
	switch {
	case repeated:
		return err
	case err != nil:
		f.config.Logger.Error("headgate: the rules file was refused, so the running rules stay", "error", err)
	default:
		f.config.Logger.Info("headgate: the rules file was reloaded", "path", f.path)
	}
	if f.config.OnReload != nil {
		f.config.OnReload(err)
	}
	return err
}

// Close stops following the file. The rules go on serving as they are. It always returns nil.
func (f *File) Close() error {
	f.watcher.stop()
	<-f.watcher.done
	return nil
}
