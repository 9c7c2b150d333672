package redisstore

import (
	"crypto/sha1"
	"embed"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/headgate/headgate/core/internal/algo"
)

//go:embed lua
var luaFiles embed.FS

type scriptKind uint8

const (
	// decideScript serves Take and Peek.
	decideScript scriptKind = iota
	// changeScript serves the modes that need no judging, and sweeps.
	changeScript
	// cancelScript fetches a run's receipt, and if there is none stops that run from happening.
	cancelScript
	// testScript is the start of decideScript. It is enough to test a node, and much quicker for miniredis to compile.
	testScript
)

// scriptFiles lists each script's files, in order.
var scriptFiles = [...][]string{
	decideScript: {"start", "advance", "short", "strings", "quota", "log", "slots", "judge"},
	changeScript: {"start", "advance", "strings", "quota", "block", "log", "slots", "logrefund", "change"},
	cancelScript: {"start", "cancel"},
	testScript:   {"start", "advance", "short"},
}

// luaConstants are the scripts' constants. Their values are put in place of their names,
// because Lua has no constants, and each variable that a function captures is allocated on every run.
var luaConstants = map[string]any{
	"BUCKET": algo.Bucket, "FIXED": algo.Fixed, "SLIDING": algo.Sliding, "QUOTA": algo.Quota, "LOG": algo.Log, "SLOTS": algo.InFlight,

	"UNTIMELY": statusUntimely, "DONE": statusDone, "CANCELLED": statusCancelled, "LACKS_KEY": statusLacksKey,

	"OVERRUN": actionOverrun, "REFUND": actionRefund, "SWEEP": actionSweep, "SWEEP_AGAIN": actionSweepAgain,
	"CREDIT": actionCredit, "RESET": actionReset, "BLOCK": actionBlock, "UNBLOCK": actionUnblock, "USAGE": actionUsage,

	"MAX_USED": int64(algo.MaxUsed), "MAX_AGE": int64(algo.MaxAge), "YEAR": algo.Year.Span(), "WRAP": int64(1 << 52),
	"CLOCK_JITTER": algo.ClockJitter, "LOG_SAMPLES": algo.LogSamples, "NEAR_ENTRIES": nearEntries, "SWEEP_ENTRIES": sweepEntries,

	"STATE":  "'>BI7I6I7I7'",   // format (1), at, at - start, used, aux
	"LOCKED": "'>BI7I6I7I7I7'", // format (129), the same, and the lock's end
	"ENTRY":  "'>BI7I7I7'",     // of a sliding log
	"EMPTY":  `'\1` + strings.Repeat(`\0`, 27) + `'`,
}

// dialect is what a server's Lua lacks.
type dialect struct {
	noStruct bool
	noClock  bool // its scripts may not ask for the time
}

// scriptSet is the scripts for one dialect, by kind. go-redis takes arguments as interfaces, so they are boxed once.
type scriptSet [len(scriptFiles)]struct{ source, sha any }

var scriptSets sync.Map // dialect -> *scriptSet

func scriptsFor(d dialect) *scriptSet {
	if set, ok := scriptSets.Load(d); ok {
		return set.(*scriptSet)
	}
	prelude := "local clock = redis.call('TIME')\n"
	if d.noClock {
		prelude = "local clock = nil\n"
	}
	if d.noStruct {
		prelude += readLua("struct")
	}
	set := new(scriptSet)
	for kind, body := range scriptBodies() {
		source := prelude + body
		sum := sha1.Sum([]byte(source))
		set[kind].source = source
		set[kind].sha = hex.EncodeToString(sum[:])
	}
	scriptSets.Store(d, set)
	return set
}

var scriptBodies = sync.OnceValue(func() (bodies [len(scriptFiles)]string) {
	for kind, files := range scriptFiles {
		bodies[kind] = inlineConstants(readLua(files...))
	}
	return bodies
})

// readLua joins files. It empties the lines that are only a comment, so that less is sent.
func readLua(files ...string) string {
	var source strings.Builder
	for _, name := range files {
		text, err := luaFiles.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err) // the files are embedded
		}
		for line := range strings.Lines(string(text)) {
			if strings.HasPrefix(strings.TrimSpace(line), "--") {
				line = "\n"
			}
			source.WriteString(line)
		}
	}
	return source.String()
}

var capitalWord = regexp.MustCompile(`\b[A-Z_]{3,}\b`)

func inlineConstants(source string) string {
	return capitalWord.ReplaceAllStringFunc(source, func(name string) string {
		if value, ok := luaConstants[name]; ok {
			return fmt.Sprint(value)
		}
		return name
	})
}
