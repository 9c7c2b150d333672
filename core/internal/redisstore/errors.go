package redisstore

import (
	"errors"
	"net"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/batcher"
)

// IsReply reports whether err came from the server, or from a proxy in its name.
func IsReply(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}

// neverLeft reports whether the client failed before it had a connection to write to.
func neverLeft(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return true
	}
	return errors.Is(err, redis.ErrClosed) || errors.Is(err, redis.ErrPoolTimeout)
}

// mentions looks inside err's text, because Redis 6.2 wraps the errors of a script's commands.
func mentions(err error, words ...string) bool {
	text := err.Error()
	for _, word := range words {
		if strings.Contains(text, word) {
			return true
		}
	}
	return false
}

func isCrossSlot(err error) bool { return mentions(err, "CROSSSLOT", "must be in same slot") }

// rejections are the errors with which Redis itself turns a command away, and what to do about each.
var rejections = []struct {
	words  []string
	remedy string
}{
	{[]string{"OOM "}, "Redis is out of memory: raise maxmemory, or free some"},
	{[]string{"READONLY", "read only"}, "this is a read-only replica: point the client at the master"},
	{[]string{"WRONGPASS", "NOAUTH", "invalid password", "without any password"}, "check the client's username and password"},
	{[]string{"MOVED "}, "this is a Cluster node: use redis.NewClusterClient"},
	{[]string{"CLUSTERDOWN", "LOADING", "MASTERDOWN"}, "wait for Redis to finish loading or failing over"},
	{[]string{"MISCONF"}, "Redis cannot save to disk and refuses writes: see its log"},
	{[]string{"NOREPLICAS"}, "Redis has fewer replicas than min-replicas-to-write: see its log"},
	{[]string{"BUSY "}, "another script is holding Redis: SCRIPT KILL ends it"},
}

// listedRemedy looks err up in rejections.
func listedRemedy(err error) (remedy string, listed bool) {
	for _, rejection := range rejections {
		if mentions(err, rejection.words...) {
			return rejection.remedy, true
		}
	}
	return "", false
}

func lacksRight(err error) bool {
	return mentions(err, "NOPERM", "ACL failure", "can't run this command", "can't access")
}

// isRejection reports whether an error reply surely means that the run changed nothing.
// Any other may be a proxy's, which has lost the reply to a run that took place.
func isRejection(err error) bool {
	_, listed := listedRemedy(err)
	return listed || lacksRight(err)
}

// Remedy says what an operator can do about err.
func Remedy(err error, prefix string) string {
	if remedy, listed := listedRemedy(err); listed {
		return remedy
	}
	switch {
	case lacksRight(err):
		return "give the user these ACL rights: ~" + prefix + "* " + ACLRules()
	case errors.Is(err, algo.ErrOverloaded):
		return "look for a flood of requests, or spread the keys over more nodes"
	case errors.Is(err, batcher.ErrTimeout), mentions(err, "i/o timeout"):
		return "check that Redis is running and reachable at this address; if it is, look at its load, and at Config.Timeout"
	case mentions(err, "client is closed"):
		return "close the limiter before its Redis client"
	case errors.Is(err, errWrongNumbers), mentions(err, "unknown command", "Error compiling", "Error running script", "user_script"):
		return "use a server that runs Lua scripts as Redis 6.2 and later and Valkey do"
	default:
		return "check that Redis is running, and reachable at this address"
	}
}
