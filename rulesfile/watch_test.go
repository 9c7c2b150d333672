package rulesfile_test

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/nethttp"
	"github.com/headgate/headgate/rulesfile"
)

// polls lets the file be read n times, on synctest's clock.
func polls(n time.Duration) {
	time.Sleep(n * time.Second)
	synctest.Wait()
}

func TestEveryWayOfReplacingTheFileIsSeen(t *testing.T) {
	for name, put := range map[string]func(t *testing.T, path, text string){
		"in place": func(t *testing.T, path, text string) { write(t, path, text) },
		"rename over": func(t *testing.T, path, text string) {
			require.NoError(t, os.Rename(write(t, path+".new", text), path))
		},
		"ConfigMap": func(t *testing.T, path, text string) {
			dir := filepath.Dir(path)
			require.NoError(t, os.Symlink(filepath.Dir(save(t, text)), dir+"/..data_tmp"))
			require.NoError(t, os.Rename(dir+"/..data_tmp", dir+"/..data"))
			if _, err := os.Lstat(path); err != nil {
				require.NoError(t, os.Symlink("..data/limits.yaml", path))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				path := filepath.Join(t.TempDir(), "limits.yaml")
				put(t, path, oneRule(limit))
				h := serve(t, open(t, path, rulesfile.Config{}).Rule("r"))
				put(t, path, oneRule("limit: 2/hour"))
				polls(2)
				assert.Equal(t, "2", limitOf(get(h, anyone)))
			})
		})
	}
}

func TestAHalfWrittenFileDoesNotGoLive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := save(t, oneRule(limit, "deny: {ips: 192.0.2.1}"))
		h := serve(t, open(t, path, rulesfile.Config{}).Rule("r"))
		write(t, path, oneRule("limit: 2/hour"))
		polls(1)
		assert.Equal(t, 403, get(h, "192.0.2.1").Code)
		write(t, path, oneRule("limit: 2/hour", "deny: {ips: 192.0.2.1}"))
		polls(1)
		assert.Equal(t, 403, get(h, "192.0.2.1").Code)
		polls(1)
		assert.Equal(t, "2", limitOf(get(h, anyone)))
	})
}

func TestABadFileIsReportedOnceAndChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		reloads := make(chan error, 100)
		path := save(t, oneRule(limit))
		file := open(t, path, rulesfile.Config{Logger: slog.New(slog.NewTextHandler(&log, nil)), OnReload: func(err error) { reloads <- err }})
		h := serve(t, file.Rule("r"))
		for want, spoil := range map[string]func(){
			"lacks a period":   func() { write(t, path, oneRule("limit: 5")) },
			"is empty":         func() { write(t, path, "") },
			"in use":           func() { write(t, path, "rules: {other: {limit: 2/hour}}") },
			"no Config.Plan":   func() { write(t, path, oneRule("limit: 2/hour", "plans: {pro: 3/hour}")) },
			"rules file: open": func() { require.NoError(t, os.Remove(path)) },
		} {
			spoil()
			polls(10)
			assert.ErrorContains(t, file.Reload(), want)
			require.Len(t, reloads, 1)
			assert.ErrorContains(t, <-reloads, want)
			assert.Equal(t, "1", limitOf(get(h, anyone)))
		}
		write(t, path, oneRule(limit))
		polls(10)
		require.Len(t, reloads, 1)
		assert.NoError(t, <-reloads)
		assert.Equal(t, 5, strings.Count(log.String(), "level=ERROR"))
	})
}

func TestUsageIsKept(t *testing.T) {
	onBothStores(t, func(t *testing.T, store core.Config) {
		path := save(t, oneRule(limit))
		file := open(t, path, rulesfile.Config{})
		h := nethttp.New(newGate(t, store, gate.Config{}), file.Rule("r"))(ok)
		require.Equal(t, 200, get(h, anyone).Code)
		write(t, path, oneRule("limit: 5/hour"))
		require.NoError(t, file.Reload())
		assert.Equal(t, "3", get(h, anyone).Header().Get("X-RateLimit-Remaining"))
		assert.Equal(t, core.SlidingWindow(5, time.Hour), file.Current().Rules()[0].LimitOf(anyone, ""))
	})
}

func TestARequestSeesOneVersion(t *testing.T) {
	// The key of one version with the lists of the other is denied.
	versions := []string{oneRule("key: header A", "limit: unlimited", "deny: {keys: b}"), oneRule("key: header B", "limit: unlimited", "deny: {keys: a}")}
	path := save(t, versions[0])
	file := open(t, path, rulesfile.Config{})
	h := serve(t, file.Rule("r"))
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range 500 {
				assert.Equal(t, 200, get(h, anyone, "A", "a", "B", "b").Code)
			}
		})
	}
	for i := range 100 {
		write(t, path, versions[i%2])
		assert.NoError(t, file.Reload())
	}
	callers.Wait()
}

func TestCloseStopsTheGoroutineAndTheRulesServeOn(t *testing.T) {
	before := goleak.IgnoreCurrent()
	file := open(t, save(t, oneRule(limit)), rulesfile.Config{})
	require.NoError(t, file.Close())
	goleak.VerifyNone(t, before)
	assert.Equal(t, "1", limitOf(get(serve(t, file.Rule("r")), anyone)))
}
