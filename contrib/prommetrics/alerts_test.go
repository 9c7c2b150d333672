package prommetrics_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
)

// exposition returns /metrics after a decision and an outage.
func exposition(t *testing.T) string {
	hooks, registry := register(t)
	hooks.Decision(t.Context(), core.Event{Results: []core.Decision{{Name: "ip"}}})
	hooks.Health("localhost:6379", io.EOF)
	w := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	require.Equal(t, http.StatusOK, w.Code)
	return w.Body.String()
}

func TestPromtoolAccepts(t *testing.T) {
	promtool := os.Getenv("HEADGATE_TEST_PROMTOOL") // make test sets it, which forbids skipping
	if promtool == "" {
		var err error
		if promtool, err = exec.LookPath("promtool"); err != nil {
			t.Skip("promtool is not on PATH; make test installs it")
		}
	}
	for _, args := range []string{"check rules alerts.yaml", "test rules testdata/alerts_test.yaml", "check metrics"} {
		cmd := exec.CommandContext(t.Context(), promtool, strings.Fields(args)...)
		cmd.Stdin = strings.NewReader(exposition(t))
		output, err := cmd.CombinedOutput()
		assert.NoError(t, err, "promtool %s\n%s", args, output)
	}
}

func TestAlertsUseOnlyWhatIsExported(t *testing.T) {
	alerts, err := os.ReadFile("alerts.yaml")
	require.NoError(t, err)
	exported := exposition(t)
	selectors := regexp.MustCompile(`(headgate_\w+)(?:\{(.*?)\})?`).FindAllStringSubmatch(string(alerts), -1)
	require.NotEmpty(t, selectors)
	for _, selector := range selectors {
		series := "(?m)^" + selector[1]
		assert.Regexp(t, series+"[{ ]", exported)
		for _, matcher := range regexp.MustCompile(`(\w+)!?=~?"(.*?)"`).FindAllStringSubmatch(selector[2], -1) {
			for value := range strings.SplitSeq(matcher[2], "|") {
				assert.Regexp(t, series+`\{.*\b`+matcher[1]+`="`+value+`"`, exported)
			}
		}
	}
}
