package main

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headgate/headgate/core/inspect"
	"github.com/headgate/headgate/internal/testsupport/redistest"
)

func (s *service) findings(code int) map[string]inspect.Finding {
	s.t.Helper()
	byCheck := map[string]inspect.Finding{}
	for _, f := range decoded[doctorReport](s, code, "doctor").Findings {
		assert.Equal(s.t, f.Verdict == inspect.OK, f.Fix == "", "%+v", f)
		byCheck[f.Check] = f
	}
	return byCheck
}

func TestDoctorLeavesNothingBehind(t *testing.T) {
	s, server := standalone(t)
	assert.Equal(t, inspect.OK, s.findings(exitOK)["scripts"].Verdict)
	assert.Empty(t, server.Client().Keys(t.Context(), "*").Val())
}

func TestDoctorNamesEachDocumentedRight(t *testing.T) {
	s, server := standalone(t)
	page, err := os.ReadFile("../../docs/failures.md")
	require.NoError(t, err)
	rules := strings.Fields(string(regexp.MustCompile(`~hg:\* .*`).Find(page)))
	require.NotEmpty(t, rules)
	admin := server.Client()
	grantAllBut := func(lacking string) {
		args := []any{"acl", "setuser", "app", "reset", "on", ">secret"}
		for _, rule := range rules {
			if rule != lacking {
				args = append(args, rule)
			}
		}
		require.NoError(t, admin.Do(t.Context(), args...).Err())
	}
	s.url = "redis://app:secret@" + server.Addr

	grantAllBut("")
	assert.Equal(t, inspect.Unknown, s.findings(exitOK)["eviction"].Verdict)
	for _, rule := range rules {
		grantAllBut(rule)
		assert.Equal(t, "the user lacks "+rule, s.findings(exitBad)["rights"].Detail)
	}
}

func TestDoctorWarnsOfEvictionAndDistance(t *testing.T) {
	s, server := standalone(t, "--maxmemory", "50mb", "--maxmemory-policy", "volatile-lru")
	require.NoError(t, server.Client().Do(t.Context(), "acl", "setuser", "default", "-info").Err())
	proxy := redistest.NewProxy(t, server.Addr)
	proxy.Delay(30 * time.Millisecond)
	s.url = "redis://" + proxy.Addr
	findings := s.findings(exitOK)
	assert.Equal(t, inspect.Warning, findings["eviction"].Verdict)
	assert.Equal(t, inspect.Warning, findings["round trip"].Verdict)
}

func TestDoctorFailsAReplicaAndAFullServer(t *testing.T) {
	s, full := standalone(t, "--maxmemory", "1")
	assert.Contains(t, s.findings(exitBad)["scripts"].Fix, "out of memory")

	host, port, _ := strings.Cut(full.Addr, ":")
	s.url = "redis://" + redistest.Start(t, "--replicaof", host, port).Addr
	assert.Equal(t, "this is a read-only replica", s.findings(exitBad)["writable"].Detail)
}

func TestOneDeadMasterIsNoCleanBill(t *testing.T) {
	t.Parallel()
	cluster := redistest.StartCluster(t, 2, 0)
	cluster.Servers[1].Kill()
	for _, command := range []string{"doctor", "top"} {
		r := headgate(t, "redis://"+cluster.Servers[0].Addr, "", command)
		assert.Equal(t, exitRedis, r.code)
		assert.Contains(t, r.stderr, cluster.Servers[1].Addr)
		assert.Equal(t, command == "doctor", strings.Contains(r.stdout, cluster.Servers[0].Addr), r.stdout)
	}
}
