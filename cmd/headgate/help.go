package main

import (
	"io"
	"strings"

	"github.com/spf13/pflag"
)

var callerFlags = []string{"api-key", "key", "rule", "rules", "plan", "limit", "redis", "prefix", "json"}

const (
	aboutCallers = `CALLER is a user ID, an IP address, or an API key's digest (sha256:...). An API key
itself is never an argument: pass --api-key, and it is read from standard input.`

	aboutLimits = `Services record recent refusals, with the limit that applied then. To judge counters
by the present limits, pass --rules, or --rule and --limit.`

	aboutRedis = `Redis URLs:
  redis://user:password@host:6379/0     rediss:// for TLS; a Cluster is found out
  redis://host1:6379?addr=host2:6379    several nodes of a Cluster
  unix:///run/redis.sock
  redis://sentinel:26379?master_name=NAME&password=PASSWORD`

	aboutExits = `Exit codes: 0 fine, 1 the thing checked is bad or nothing matched, 2 wrong usage,
3 Redis failed or is unreachable, 130 interrupted.`
)

var commands = []command{{
	name: "check", synopsis: "FILE", run: check, flags: []string{"json"},
	summary: "validate a rules file, and say what each rule allows",
	about:   "It needs no Redis. Each mistake is given with its line.",
	examples: `headgate check limits.yaml
headgate check limits.yaml --json`,
}, {
	name: "status", synopsis: "CALLER", run: status, flags: callerFlags,
	summary: "show what one caller has used, and their recent refusals",
	about:   aboutCallers + "\n\n" + aboutLimits,
	examples: `headgate status 203.0.113.7
headgate status alice --rules limits.yaml --plan pro
headgate status alice --rule login --limit '5/15m sliding log'
headgate status --api-key < key.txt`,
}, {
	name: "reset", synopsis: "CALLER", run: reset, flags: callerFlags,
	summary: "clear one caller's usage, and lift their lockouts and blocks",
	about:   aboutCallers + "\n\nWithout --rule it clears all of the caller's counters but quotas.",
	examples: `headgate reset 203.0.113.7 --rule login
headgate reset alice
headgate reset --api-key --rule monthly < key.txt
headgate reset --key 'alice|203.0.113.7'`,
}, {
	name: "block", synopsis: "CALLER", run: block, flags: append([]string{"for"}, callerFlags...),
	summary: "refuse one caller on every instance for a time",
	about: aboutCallers + `

It blocks the caller's counters in use and, with --rules or --limit, those not yet in use.
It lists each, and leaves the usage as it is.`,
	examples: `headgate block 203.0.113.7 --rules limits.yaml
headgate block alice --for 24h --rule api --limit 100/minute`,
}, {
	name: "unblock", synopsis: "CALLER", run: unblock, flags: callerFlags,
	summary: "lift one caller's blocks and lockouts, and keep their usage",
	about:   aboutCallers + "\n\nA caller who has used up a limit stays throttled: for that, use reset or adjust.",
	examples: `headgate unblock 203.0.113.7
headgate unblock alice --rule api --rules limits.yaml`,
}, {
	name: "adjust", synopsis: "CALLER --rule NAME --by AMOUNT", run: adjust,
	flags:   append([]string{"by"}, callerFlags...),
	summary: "credit or charge one caller under one rule",
	about:   aboutCallers + "\n\nIt changes the present period only, and a credit stops at 0. A token bucket, or a counter\nnot in use, needs --rules or --limit.",
	examples: `headgate adjust alice --rule monthly --by -500
headgate adjust --api-key --rule monthly --by 1200 --rules limits.yaml --plan pro < key.txt`,
}, {
	name: "usage", synopsis: "[CALLER]", run: exportPeriods,
	flags:   []string{"csv", "from", "until", "api-key", "key", "rule", "rules", "redis", "prefix", "json"},
	summary: "export the last closed period of quotas, for one caller or all",
	about:   aboutCallers + "\n\nRedis keeps one closed period for each caller, so export it before the next one ends.",
	examples: `headgate usage --rule monthly --from 2027-01-01 --until 2027-01-02 --csv
headgate usage alice --json`,
}, {
	name: "top", run: top, flags: []string{"n", "watch", "interval", "rule", "rules", "plan", "limit", "redis", "prefix", "json"},
	summary: "list who is being refused, and each rule's heaviest callers",
	about:   "It scans in small steps, so Redis keeps serving.\n\n" + aboutLimits,
	examples: `headgate top
headgate top --rules limits.yaml --watch
headgate top --rule api --limit 100/minute -n 25 --json`,
}, {
	name: "doctor", run: doctor, flags: []string{"redis", "prefix", "json"},
	summary: "check a Redis for what Headgate needs",
	about: `It checks scripts, ACL rights, writes, eviction and the round trip on each master, with
two counters that it removes again. Connect as the service's own user. Warnings exit 0.`,
	examples: `headgate doctor --redis redis://redis.internal:6379
headgate doctor --prefix shop: --json`,
}}

func (c command) help(w io.Writer) {
	var rows [][]string
	if c.run == nil {
		for _, c := range commands {
			rows = append(rows, []string{c.name + " " + c.synopsis, c.summary})
		}
		say(w, strings.Join([]string{
			"headgate operates the rate limits that Headgate keeps in Redis.",
			"Usage: headgate COMMAND [flags]",
			strings.Join(columns("  ", rows), "\n"),
			"Examples:\n  export REDIS_URL=redis://redis.internal:6379\n  headgate top\n  headgate reset 203.0.113.7 --rule login\n  headgate status --help",
			aboutRedis, aboutExits,
		}, "\n\n"))
		return
	}
	set := new(options).define()
	for _, name := range c.flags {
		value, text := pflag.UnquoteUsage(set.Lookup(name))
		rows = append(rows, []string{dashed(name) + " " + value, text})
	}
	parts := []string{
		"headgate " + c.name + ": " + c.summary,
		"Usage: headgate " + strings.TrimSpace(c.name+" "+c.synopsis) + " [flags]",
		c.about,
		"Flags:\n" + strings.Join(columns("  ", rows), "\n"),
		"Examples:\n  " + strings.ReplaceAll(c.examples, "\n", "\n  "),
	}
	if c.takes("redis") {
		parts = append(parts, aboutRedis)
	}
	say(w, strings.Join(append(parts, aboutExits), "\n\n"))
}
