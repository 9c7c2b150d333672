package core_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core"
)

const (
	// oldCommit is the oldest code that must be able to share a Redis with this code.
	oldCommit = "fbebd63"
	// noHistoryEnv skips the deploy test where git lacks oldCommit.
	noHistoryEnv = "HEADGATE_TEST_NO_HISTORY"
)

// buildOldDriver builds testdata/olddriver against oldCommit, and returns the program's path.
func buildOldDriver(t *testing.T) string {
	t.Helper()
	if err := exec.Command("git", "cat-file", "-e", oldCommit+"^{commit}").Run(); err != nil {
		if os.Getenv(noHistoryEnv) != "" {
			t.Skipf("git has no commit %s, and %s is set", oldCommit, noHistoryEnv)
		}
		t.Fatalf("git has no commit %s (%v): test in a full clone, or set %s=1 to skip this test", oldCommit, err, noHistoryEnv)
	}
	run := func(dir, program string, args ...string) {
		cmd := exec.Command(program, args...)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "GOWORK=off")
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%v: %s", cmd, output)
	}
	old := t.TempDir()
	run("..", "git", "archive", "--output", filepath.Join(old, "source.tar"), oldCommit)
	run(old, "tar", "-xf", "source.tar")
	require.NoError(t, os.CopyFS(filepath.Join(old, "olddriver"), os.DirFS("testdata/olddriver")))
	run(old, "go", "build", "-buildvcs=false", "-o", "driver", "./olddriver")
	return filepath.Join(old, "driver")
}

// sharedAnswer is the part of a decision that a deploy test looks at.
type sharedAnswer struct {
	Allowed, LockedOut bool
	Used               int64
}

// A version is the old code or the present code. It makes one call at a time.
type version interface {
	peek(check core.Check) sharedAnswer
	reserve(check core.Check, cost int64) sharedAnswer
	// settle and release act on the last reservation.
	settle(cost int64)
	release()
}

// oldVersion is a running olddriver.
type oldVersion struct {
	t       *testing.T
	calls   *json.Encoder
	answers *json.Decoder
}

type oldCall struct {
	Verb             string
	Name, Key, Limit string
	Cost             int64
}

// startOldVersion's program ends at cleanup, or when the test process dies, since its input then closes.
func startOldVersion(t *testing.T, driver, redisAddr string) oldVersion {
	t.Helper()
	cmd := exec.Command(driver, redisAddr)
	cmd.Stderr = os.Stderr
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		assert.NoError(t, input.Close())
		assert.NoError(t, cmd.Wait())
	})
	return oldVersion{t, json.NewEncoder(input), json.NewDecoder(output)}
}

func (v oldVersion) do(call oldCall) (answer sharedAnswer) {
	assert.NoError(v.t, v.calls.Encode(call))
	assert.NoError(v.t, v.answers.Decode(&answer), "%+v", call)
	return answer
}

func (v oldVersion) peek(c core.Check) sharedAnswer {
	return v.do(oldCall{"peek", c.Name, c.Key, c.Limit.String(), 1})
}

func (v oldVersion) reserve(c core.Check, cost int64) sharedAnswer {
	return v.do(oldCall{"reserve", c.Name, c.Key, c.Limit.String(), cost})
}

func (v oldVersion) settle(cost int64) { v.do(oldCall{Verb: "settle", Cost: cost}) }
func (v oldVersion) release()          { v.do(oldCall{Verb: "release"}) }

// presentVersion is a limiter of this code.
type presentVersion struct {
	limiter limiter
	last    *core.Reservation
}

func (v *presentVersion) answer(d core.Decision) sharedAnswer {
	assert.NoError(v.limiter.t, d.StoreErr)
	return sharedAnswer{d.Allowed, d.LockedOut, d.Used}
}

func (v *presentVersion) peek(c core.Check) sharedAnswer { return v.answer(v.limiter.peek(c)) }

func (v *presentVersion) reserve(c core.Check, cost int64) sharedAnswer {
	v.last = v.limiter.reserve(costing(c, cost))
	return v.answer(v.last.Decision)
}

func (v *presentVersion) settle(cost int64) { v.limiter.settle(v.last, cost) }
func (v *presentVersion) release()          { v.last.Release() }
