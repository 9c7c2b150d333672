package adaptertest

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// refuseUpload sends a body that is refused, and then another request unless the server says that it closes.
func (s *scene) refuseUpload(framing, body string) {
	s.serve(App{Group: rules(hourly("none", 0))})
	conn, err := new(net.Dialer).DialContext(s.Context(), "tcp", s.address)
	require.NoError(s, err)
	defer func() { assert.NoError(s, conn.Close()) }()
	require.NoError(s, conn.SetDeadline(time.Now().Add(patience)))
	replies := bufio.NewReader(conn)
	expect := func(status int) (closes bool) {
		response, err := http.ReadResponse(replies, nil)
		require.NoError(s, err)
		assert.Equal(s, status, response.StatusCode)
		assert.NoError(s, response.Body.Close())
		return response.Close
	}

	// The server may close before it has read all this.
	_, _ = fmt.Fprintf(conn, "POST /api/list HTTP/1.1\r\nHost: app.test\r\n%s\r\n\r\n%s", framing, body)
	if expect(http.StatusTooManyRequests) {
		return
	}
	_, err = io.WriteString(conn, "GET /open HTTP/1.1\r\nHost: app.test\r\n\r\n")
	require.NoError(s, err)
	expect(http.StatusOK)
}

func (s *scene) refuseUploadOf(size int) {
	s.refuseUpload(fmt.Sprint("Content-Length: ", size), strings.Repeat("{ \n", size)[:size])
}

var uploadBehaviours = []behaviour{
	{"a refused upload does not spoil the connection", func(s *scene) { s.refuseUploadOf(20_000) }},
	{"nor does a large one", func(s *scene) { s.refuseUploadOf(300_000) }},
	{"nor does a chunked one", func(s *scene) { s.refuseUpload("Transfer-Encoding: chunked", "2\r\n{}\r\n0\r\n\r\n") }},
}
