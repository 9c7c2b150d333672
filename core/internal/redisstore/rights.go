package redisstore

import (
	"fmt"
	"strings"
)

// Right is a command that the scripts run on a key.
type Right struct {
	Command string
	// Args follow the key in a call that changes nothing, if the key does not exist.
	Args []string
	// ForSets is set if only sliding logs and in-flight limits need the command.
	ForSets bool
}

// Rights are all such commands.
var Rights = []Right{
	{Command: "mget"},
	{Command: "getrange", Args: []string{"0", "0"}},
	{Command: "set", Args: []string{"", "XX"}},
	{Command: "setrange", Args: []string{"0", ""}},
	{Command: "pttl"},
	{Command: "pexpire", Args: []string{"1"}},
	{Command: "unlink"},
	{Command: "zadd", Args: []string{"XX", "0", ""}, ForSets: true},
	{Command: "zrem", Args: []string{""}, ForSets: true},
	{Command: "zrange", Args: []string{"0", "0"}, ForSets: true},
	{Command: "zrangebylex", Args: []string{"-", "+"}, ForSets: true},
	{Command: "zlexcount", Args: []string{"-", "+"}, ForSets: true},
	{Command: "zcount", Args: []string{"0", "0"}, ForSets: true},
	{Command: "zcard", ForSets: true},
	{Command: "zremrangebyrank", Args: []string{"0", "0"}, ForSets: true},
	{Command: "zremrangebyscore", Args: []string{"0", "0"}, ForSets: true},
}

// ACLRules returns the rules that a limiter's user needs, besides its keys.
func ACLRules() string {
	rules := "+eval +evalsha +time"
	for _, right := range Rights {
		rules += " +" + right.Command
	}
	return rules
}

// rightsScript returns a script that raises the error which a missing right would raise halfway through a run.
func rightsScript(forSets bool) string {
	var source strings.Builder
	for _, right := range Rights {
		if right.ForSets != forSets {
			continue
		}
		fmt.Fprintf(&source, "redis.call(%q, KEYS[1]", right.Command)
		for _, arg := range right.Args {
			fmt.Fprintf(&source, ", %q", arg)
		}
		source.WriteString(")\n")
	}
	return source.String() + "return 1"
}
