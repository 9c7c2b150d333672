package adaptertest

import (
	"context"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
)

const (
	loopback = "127.0.0.1"
	patience = 30 * time.Second
)

func say(body string) Action { return Action{Status: http.StatusOK, Body: body} }

// act is the default handler. It does what the request's "do" says, such as "write:401" or "panic".
func (s *scene) act(_ context.Context, do string) Action {
	verb, number, _ := strings.Cut(do, ":")
	status, _ := strconv.Atoi(number) // not every verb has one
	switch verb {
	case "write":
		return Action{Status: status}
	case "hold":
		<-s.held.Done()
		return Action{Status: status}
	case "write-panic":
		return Action{Kind: WriteThenPanic, Status: status}
	case "fail":
		return Action{Kind: FrameworkError, Status: status}
	case "domain":
		return Action{Kind: DomainError, Status: status}
	case "panic":
		panic("before any status")
	case "stream":
		return Action{Kind: Stream, Stream: s.drip}
	case "upgrade":
		return Action{Kind: Upgrade, Talk: func(conn net.Conn) { _, _ = io.Copy(conn, conn) }}
	default:
		return say("ok")
	}
}

// drip sends dots until letGo, or until the client has gone. They are too few to fill a buffer: only a flush shows them.
func (s *scene) drip(w io.Writer, flush func() error) {
	for {
		if _, err := io.WriteString(w, "."); err != nil || flush() != nil {
			return
		}
		select {
		case <-s.held.Done():
			return
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// open returns the body of a response that is still under way.
func (s *scene) open(path string, header http.Header, status int) io.ReadCloser {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	s.Cleanup(cancel)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://app.test"+path, nil)
	require.NoError(s, err)
	request.Header = header
	response, err := s.client.Transport.RoundTrip(request) // the client's timeout would hide an upgrade's Write
	require.NoError(s, err)
	context.AfterFunc(ctx, func() { _ = response.Body.Close() })
	require.Equal(s, status, response.StatusCode)
	return response.Body
}

// stream returns a stream whose first dot has arrived. Closing it hangs up.
func (s *scene) stream() io.ReadCloser {
	s.Helper()
	body := s.open("/open?do=stream", http.Header{}, http.StatusOK)
	s.expect(body, ".")
	return body
}

// finish lets a stream end, and reads the rest.
func (s *scene) finish(body io.Reader) {
	s.Helper()
	s.letGo()
	_, err := io.Copy(io.Discard, body)
	require.NoError(s, err)
}

// upgrade returns an upgraded connection that has carried data both ways.
func (s *scene) upgrade() io.Closer {
	s.Helper()
	conn := s.open("/open?do=upgrade", http.Header{"Connection": {"Upgrade"}, "Upgrade": {Protocol}}, http.StatusSwitchingProtocols)
	_, err := io.WriteString(conn.(io.Writer), "ping")
	require.NoError(s, err)
	s.expect(conn, "ping")
	return conn
}

func (s *scene) expect(r io.Reader, want string) {
	s.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(r, got)
	require.NoError(s, err)
	require.Equal(s, want, string(got))
}

// burst sends n requests at once. The function that it returns waits for the next few answers, and counts their statuses.
func (s *scene) burst(n int, path string) func(answers int) map[int]int {
	statuses := make(chan int, n)
	for range n {
		go func() {
			r, _ := s.send(http.MethodGet, path) // an error shows as status 0
			statuses <- r.status
		}()
	}
	return func(answers int) map[int]int {
		counts := map[int]int{}
		for range answers {
			counts[<-statuses]++
		}
		return counts
	}
}

func (s *scene) used(check core.Check) int64 {
	d, err := s.limiter.Peek(s.Context(), check)
	assert.NoError(s, err)
	return d.Used
}

// settlesAt waits for a counter, since the client can see a stream's end before it is settled.
func (s *scene) settlesAt(want int64, check core.Check) {
	s.Helper()
	require.EventuallyWithT(s, func(t *assert.CollectT) { assert.Equal(t, want, s.used(check)) }, patience, time.Millisecond)
}
