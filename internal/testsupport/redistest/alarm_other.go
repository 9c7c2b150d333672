//go:build !linux

package redistest

import "time"

// An alarm is a plain sleep here: kqueue takes its timeouts in nanoseconds.
type alarm struct{}

func (*alarm) sleep(d time.Duration) error {
	time.Sleep(d)
	return nil
}

func (*alarm) close() {}
