package redistest

import (
	"os"
	"syscall"
	"time"
	"unsafe"
)

// An alarm sleeps for fractions of a millisecond, to which Go's poller rounds
// time.Sleep on Linux. It reads a timerfd, and so holds no thread meanwhile.
type alarm struct {
	fd   uintptr
	file *os.File
}

func (a *alarm) sleep(d time.Duration) error {
	if a.file == nil {
		const clockMonotonic = 1
		fd, _, errno := syscall.RawSyscall(syscall.SYS_TIMERFD_CREATE, clockMonotonic, syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
		if errno != 0 {
			return errno
		}
		a.fd, a.file = fd, os.NewFile(fd, "timerfd")
	}
	spec := struct{ interval, value syscall.Timespec }{value: syscall.NsecToTimespec(int64(d))}
	_, _, errno := syscall.RawSyscall6(syscall.SYS_TIMERFD_SETTIME, a.fd, 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
	if errno != 0 {
		return errno
	}
	var expirations [8]byte
	_, err := a.file.Read(expirations[:])
	return err
}

func (a *alarm) close() {
	if a.file != nil {
		_ = a.file.Close()
	}
}
