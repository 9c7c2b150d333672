package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// A scope owns servers, clients and folders, as a test does. It is a redistest.TB.
type scope struct {
	cleanups []func()
	err      error
}

// fatal is the panic with which Fatalf leaves a scope.
type fatal struct{ err error }

// within calls f, and then cleans up after it however it ended.
func within(f func(*scope) error) (err error) {
	sc := &scope{}
	defer func() {
		for _, cleanup := range slices.Backward(sc.cleanups) {
			cleanup()
		}
		switch p := recover().(type) {
		case nil:
			err = errors.Join(err, sc.err)
		case fatal:
			err = p.err
		default:
			panic(p)
		}
	}()
	return f(sc)
}

func (*scope) Helper() {}

func (sc *scope) Cleanup(f func()) { sc.cleanups = append(sc.cleanups, f) }

func (*scope) Fatalf(format string, args ...any) { panic(fatal{fmt.Errorf(format, args...)}) }

func (sc *scope) Skipf(format string, args ...any) { sc.Fatalf(format, args...) }

func (sc *scope) TempDir() string {
	dir, err := os.MkdirTemp("", "headgate-bench")
	sc.check(err)
	sc.Cleanup(func() { sc.note(os.RemoveAll(dir)) })
	return dir
}

// check leaves the scope if there is an error.
func (sc *scope) check(err error) {
	if err != nil {
		sc.Fatalf("%w", err)
	}
}

// note keeps an error of cleaning up, for within to return.
func (sc *scope) note(err error) { sc.err = errors.Join(sc.err, err) }

func (sc *scope) closeLater(c io.Closer) {
	sc.Cleanup(func() { sc.note(c.Close()) })
}
