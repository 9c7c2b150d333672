//go:build linux && !race

package rulesfile_test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/rulesfile"
)

const fileToRead = "HEADGATE_TEST_FILE_TO_READ"

// numbered repeats a text with another number in place of each "N".
func numbered(text string, times int) string {
	var b strings.Builder
	for i := range times {
		b.WriteString(strings.ReplaceAll(text, "N", strconv.Itoa(i)))
	}
	return b.String()
}

// Each file is read by a new process, which prints the outcome and its own peak memory.
func TestAFileIsReadOrRefusedInUnder300MB(t *testing.T) {
	if path := os.Getenv(fileToRead); path != "" {
		_, err := rulesfile.Read(path)
		status, _ := os.ReadFile("/proc/self/status")
		fmt.Printf("outcome: %v\n%s", err, status)
		return
	}
	const (
		rule    = "rules:\n r:\n  key: apikey K\n  limit: 1/hour\n"
		read    = "outcome: <nil>"
		tooMany = "over 500,000 names and values"
	)
	for name, c := range map[string]struct{ text, want string }{
		"the most keys":              {rule + "  deny:\n   keys:\n" + numbered("   - kN\n", 499_900), read},
		"the most keys with commas":  {rule + "  deny:\n   keys: [" + numbered("kN, ", 249_900) + "]", read},
		"the most overrides":         {rule + "  overrides:\n" + numbered("   kN: N/hour\n", 249_900), read},
		"the most overrides in JSON": {`{"rules": {"r": {"key": "user id", "limit": "1/h", "overrides": {` + numbered("\"kN\": \"5/h\",\n", 165_000) + "}}}}", read},
		"the most rules":             {"rules:\n" + numbered(" rN:\n  limit: N/h\n", 124_900), read},
		"blank lines and comments":   {rule + strings.Repeat("\n\n#\n", 2_000_000), read},
		"quotes without commas":      {strings.Repeat(`"a" `, 499_000), tooMany},
		"the most such quotes":       {strings.Repeat(`"a" `, 249_900), "past the end of the YAML document"},
		"a bracket left open":        {rule + "  allow: [a\n  overrides:\n" + numbered("   kN: 5/hour\n", 249_900), tooMany},
		"a list in a list":           {"rules: [[" + strings.Repeat("a,", 249_900) + "]]", tooMany},
		"a list on its own line":     {"rules:\n  [" + strings.Repeat("a,", 100_000), tooMany},
		"documents in a list":        {"[\n" + strings.Repeat("--- a\n", 1_000_000), tooMany},
		"the most such documents":    {"[\n" + strings.Repeat("--- a\n", 166_000), "invalid YAML"},
		"anchors":                    {strings.Repeat("&a ", 499_000), tooMany},
		"nesting":                    {strings.Repeat("- ", 499_000), "nested too deeply"},
	} {
		t.Run(name, func(t *testing.T) {
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestAFileIsReadOrRefusedInUnder300MB$")
			child.Env = append(os.Environ(), fileToRead+"="+save(t, c.text), "GOGC=100")
			output, err := child.Output()
			require.NoError(t, err)
			outcome, _, _ := strings.Cut(string(output), "\n")
			assert.Contains(t, outcome, c.want)
			peak := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(output)
			require.NotNil(t, peak)
			kibibytes, _ := strconv.Atoi(string(peak[1]))
			assert.Less(t, kibibytes*1024, 300_000_000)
		})
	}
}
