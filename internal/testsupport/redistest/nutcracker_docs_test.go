package redistest

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// between returns the text of a file from after start until end, or until the file's own end.
func between(t *testing.T, path, start, end string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	_, text, found := strings.Cut(strings.ReplaceAll(string(data), "\r", ""), start)
	require.True(t, found, "%s lacks %q", path, start)
	text, _, _ = strings.Cut(text, end)
	return text
}

func TestDocsShowTheNutcrackerSetupThatIsTested(t *testing.T) {
	const page, fence = "../../../docs/servers.md", "```"
	code := between(t, "nutcracker_client.go", "\n)\n\n", fence)
	assert.Equal(t, code, between(t, page, fence+"go\n", fence))

	example := Nutcracker{Addr: "127.0.0.1:22121", Servers: []*Server{{Addr: "10.0.0.1:6379"}, {Addr: "10.0.0.2:6379"}}}
	assert.Equal(t, string(example.config(addrsOf(example.Servers), true)), between(t, page, fence+"yaml\n", fence))
}
