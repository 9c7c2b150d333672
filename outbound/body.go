package outbound

import (
	"context"
	"io"
	"net/http"
)

// holdUntilDone returns a body that calls release when it is closed, when reading it ends, or when ctx does.
// release may be called more than once.
func holdUntilDone(ctx context.Context, body io.ReadCloser, release func()) io.ReadCloser {
	held := &heldBody{ReadCloser: body, release: release, stopWatching: context.AfterFunc(ctx, release)}
	if writer, ok := body.(io.Writer); ok {
		return heldConn{held, writer}
	}
	return held
}

// heldBody is a response's body that holds slots.
type heldBody struct {
	io.ReadCloser
	release      func()
	stopWatching func() bool
}

func (b *heldBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.finish()
	}
	return n, err
}

func (b *heldBody) Close() error {
	defer b.finish()
	return b.ReadCloser.Close()
}

func (b *heldBody) finish() {
	b.stopWatching()
	b.release()
}

// heldConn is the body of a 101 response, which is the connection itself.
type heldConn struct {
	*heldBody
	io.Writer
}

// CloseWrite passes on a half close, as a reverse proxy expects of such a body.
func (c heldConn) CloseWrite() error {
	if conn, ok := c.Writer.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return http.ErrNotSupported
}
