package httpkit

import (
	"bufio"
	"io"
	"net"
	"net/http"
)

// Writer returns the writer to give the handler, which can do all that Start's can. It is a Flusher or a Hijacker
// only if that one is, since handlers ask so to choose a protocol.
func (x *Exchange) Writer() http.ResponseWriter {
	_, flushes := x.w.(http.Flusher)
	_, hijacks := x.w.(http.Hijacker)
	w := writer{x}
	switch {
	case flushes && hijacks:
		return flushHijackWriter{flushWriter{w}}
	case flushes:
		return flushWriter{w}
	case hijacks:
		return hijackWriter{w}
	default:
		return w
	}
}

// Each writer is a lone pointer, which fits into an interface without an allocation.
type (
	writer            struct{ x *Exchange }
	flushWriter       struct{ writer }
	hijackWriter      struct{ writer }
	flushHijackWriter struct{ flushWriter }
)

func (w flushWriter) Flush() { _ = w.FlushError() } // a Flusher has no way to report it

func (w hijackWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) { return w.hijack() }

func (w flushHijackWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) { return w.hijack() }

func (w writer) Unwrap() http.ResponseWriter { return w.x.w }

func (w writer) Header() http.Header { return w.x.w.Header() }

func (w writer) WriteHeader(status int) {
	w.x.Sending(status)
	w.x.w.WriteHeader(status)
}

func (w writer) Write(p []byte) (int, error) {
	w.x.Sending(http.StatusOK)
	return w.x.w.Write(p)
}

func (w writer) WriteString(s string) (int, error) {
	w.x.Sending(http.StatusOK)
	return io.WriteString(w.x.w, s)
}

func (w writer) ReadFrom(r io.Reader) (n int64, err error) {
	w.x.restore()
	if direct, ok := w.x.w.(io.ReaderFrom); ok {
		n, err = direct.ReadFrom(r)
	} else {
		n, err = io.Copy(w.x.w, r)
	}
	if n > 0 { // unlike an empty Write, an empty copy sends no status
		w.x.record(http.StatusOK)
	}
	return n, err
}

func (w writer) FlushError() error {
	w.x.restore()
	err := http.NewResponseController(w.x.w).Flush()
	if err == nil {
		w.x.record(http.StatusOK)
	}
	return err
}

func (w writer) hijack() (net.Conn, *bufio.ReadWriter, error) {
	w.x.restore()
	conn, buffers, err := http.NewResponseController(w.x.w).Hijack()
	if err == nil {
		w.x.record(http.StatusSwitchingProtocols)
	}
	return conn, buffers, err
}

func (w writer) Push(target string, options *http.PushOptions) error {
	if pusher, ok := w.x.w.(http.Pusher); ok {
		return pusher.Push(target, options)
	}
	return http.ErrNotSupported
}

// CloseNotify is deprecated in net/http, but Gin's streams still call it.
func (w writer) CloseNotify() <-chan bool {
	if notifier, ok := w.x.w.(interface{ CloseNotify() <-chan bool }); ok {
		return notifier.CloseNotify()
	}
	return nil
}
