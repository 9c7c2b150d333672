package main

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/internal/testsupport/redistest"
)

func TestEveryTopology(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) (s *service, masters int){
		"unix socket": func(t *testing.T) (*service, int) {
			socket := filepath.Join(t.TempDir(), "s")
			return newService(t, redistest.Start(t, "--unixsocket", socket).Client(), "unix://"+socket, ""), 1
		},
		"tls": func(t *testing.T) (*service, int) {
			server := redistest.StartTLS(t)
			return newService(t, server.Client(), "rediss://"+server.Addr+"?skip_verify=true", ""), 1
		},
		"cluster": func(t *testing.T) (*service, int) {
			c := redistest.StartCluster(t, 3, 0)
			s := newService(t, c.Client(), "redis://"+c.Addrs()[0]+"?addr="+c.Addrs()[1], "")
			assert.Len(t, decoded[doctorReport](s, exitOK, "doctor").Findings, 15, "several addresses")
			s.url = "redis://" + c.Addrs()[2]
			return s, 3
		},
		"sentinel": func(t *testing.T) (*service, int) {
			sentinel := redistest.StartSentinel(t)
			assert.Contains(t, headgate(t, "redis://"+sentinel.Addr, "", "top").stderr, "add ?master_name=")
			return newService(t, sentinel.Client(), "redis://"+sentinel.Addr+"?master_name="+redistest.MasterName, ""), 1
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, masters := start(t)
			for i := 1; i <= 20; i++ {
				s.request(perUser, i, "192.0.2.1:1", fmt.Sprint("u", i))
			}
			require.Equal(t, http.StatusTooManyRequests, s.request(login, 3, "203.0.113.7:1", ""))

			rules := decoded[topReport](s, exitOK, "top", "-n", "2").Rules
			require.Len(t, rules, 2)
			assert.Equal(t, []string{"203.0.113.7"}, keysOf(rules[0].Throttled))
			assert.Equal(t, []string{"user u20 20 used", "user u19 19 used"}, usages(rules[1].Heaviest))
			assert.EqualValues(t, 20, rules[1].Callers)

			assert.Contains(t, s.run(exitOK, "status", "203.0.113.7"), "locked out for ")
			assert.Contains(t, s.run(exitOK, "reset", "203.0.113.7"), "Cleared 1 counter of 203.0.113.7")
			assert.Contains(t, s.run(exitBad, "reset", "203.0.113.7"), "Nothing matched")
			assert.Equal(t, http.StatusOK, s.request(login, 1, "203.0.113.7:1", ""))

			s.run(exitOK, "block", "u1")
			assert.Equal(t, http.StatusTooManyRequests, s.request(perUser, 1, peer, "u1"))
			s.run(exitOK, "unblock", "u1")
			assert.Equal(t, []string{"user u2 1 used"}, s.counters("adjust", "u2", "--rule", "user", "--by", "-1"))

			assert.Len(t, decoded[doctorReport](s, exitOK, "doctor").Findings, 5*masters)
		})
	}
}

func TestWrongUsage(t *testing.T) {
	addr := redistest.Start(t).Addr
	_, port, _ := strings.Cut(addr, ":")
	fill := strings.NewReplacer("ADDR", addr, "PORT", port)
	for line, want := range map[string]string{
		"":                           "name a command",
		"stats":                      "there is no command stats",
		"top":                        "Pass --redis redis://host:6379, or set REDIS_URL",
		"top --redis redis://:PORT":  "malformed",
		"top --redis=":               "--redis is empty",
		"top --colour":               "unknown flag",
		"top -n 0":                   "-n must be",
		"top --limit 5/m":            "--limit needs --rule",
		"block a --for 10":           "--for must be",
		"status sha256:efea0638":     "32 or 64 hex digits",
		"block a --for 0s":           "--for must be",
		"block a --for 1h,shadow":    "--for must be",
		"adjust a --by -5":           "adjust needs --rule",
		"adjust a --rule r":          "adjust needs --by",
		"adjust a --rule r -5":       "as in --by -100",
		"adjust a --rule r --by 1.5": "whole number",
		"usage --csv --json":         "not both",
		"usage --from May":           "--from",
		"usage --from 2027-02-01 --until 2027-01-01": "before --until",
		"check":                                    "one rules file",
		"check a --watch":                          "check takes no --watch",
		"status":                                   "name one caller",
		"status a b":                               "name one caller",
		"status a --rule r --limit often":          "--limit:",
		"reset a --rule=":                          "--rule is empty",
		"reset --api-key":                          "one API key",
		"reset --api-key hunter2":                  "standard input",
		"reset --api-key=hunter2":                  "standard input",
		"doctor redis://:hunter2@ADDR":             "goes after --redis",
		"doctor ---redis=redis://:hunter2@ADDR":    "two dashes",
		"reset -api-key=hunter2":                   "two dashes",
		"reset ---api-key=hunter2":                 "two dashes",
		"doctor --redis redis://:hunter2/x@ADDR":   "percent-encode",
		"doctor --redis redis://ADDR/hunter2@ADDR": "percent-encode",
		"doctor --redis redis://ADDR?hunter2@ADDR": "percent-encode",
		"doctor --redis redis://ADDR#hunter2@ADDR": "percent-encode",
		"doctor --redis redis://u:%hunter2@ADDR":   "percent-encode",
	} {
		r := headgate(t, "", "", strings.Fields(fill.Replace(line))...)
		assert.Equal(t, exitUsage, r.code, line)
		assert.Contains(t, r.stderr, want, line)
		assert.NotContains(t, r.stderr, "hunter2", line)
		assert.Empty(t, r.stdout, line)
	}
}

func TestHelpHasFlagsExamplesAndExitCodes(t *testing.T) {
	overview := headgate(t, "", "", "--help").stdout
	for _, c := range commands {
		assert.Contains(t, overview, c.summary)
		r := headgate(t, "redis://:hunter2@", "", c.name, "--help")
		assert.Equal(t, r, headgate(t, "", "", "help", c.name))
		assert.Equal(t, exitOK, r.code)
		for _, want := range []string{"--json", "Examples:\n  headgate " + c.name, "Exit codes"} {
			assert.Contains(t, r.stdout, want)
		}
	}
}

func TestFailingRedisGivesNoFigures(t *testing.T) {
	t.Parallel()
	guarded, dead := redistest.Start(t), redistest.Start(t)
	require.NoError(t, guarded.Client().Do(t.Context(), "acl", "setuser", "mute", "on", ">hunter2", "~*").Err())
	dead.Kill()
	for url, want := range map[string]string{
		"redis://:hunter2@" + dead.Addr:          "check that it runs",
		"redis://nobody:hunter2@" + guarded.Addr: "username and password",
		"redis://mute:hunter2@" + guarded.Addr:   "give the user",
	} {
		for _, line := range []string{"top --json", "top --watch", "reset alice", "block alice --rule user --limit 5/m", "unblock alice", "adjust alice --rule user --limit 5/m --by 1", "usage --csv", "status alice --rule user --limit 5/m"} {
			r := headgate(t, url, "", strings.Fields(line)...)
			assert.Equal(t, exitRedis, r.code, line)
			assert.Contains(t, r.stderr, want, line)
			assert.NotContains(t, r.stderr, "hunter2", line)
			assert.Empty(t, r.stdout, line)
		}
	}
}

func TestCheck(t *testing.T) {
	s := &service{t: t}
	assert.Contains(t, s.run(exitOK, "check", "../../examples/rulesfile/limits.yaml"), "\nlogin\n  Allows 5")
	bad := writeFile(t, "rules:\n  api:\n    key: ip\n    limit: 5/fortnight\n")
	assert.Contains(t, s.run(exitBad, "check", bad), "limits.yaml:4: ")
	r := decoded[checkReport](s, exitBad, "check", bad)
	assert.False(t, r.Valid)
	assert.Equal(t, 4, r.Problems[0].Line)
	assert.Contains(t, s.run(exitBad, "check", bad+".gone"), "no such file")
}
