package redisstore

import (
	"errors"
	"strings"
)

var errTimeout = errors.New("no answer within the timeout")

// aclRules are the rights that the scripts need, besides their keys.
const aclRules = "+eval +evalsha +time +mget +getrange +set +setrange +pttl +pexpire +unlink " +
	"+zadd +zrem +zrange +zrangebylex +zlexcount +zcount +zcard +zremrangebyrank +zremrangebyscore"

// remedy says what an operator can do about err. It looks inside the text,
// because Redis 6.2 wraps the errors of a script's commands.
func remedy(err error, prefix string) string {
	has := func(words ...string) bool {
		for _, word := range words {
			if strings.Contains(err.Error(), word) {
				return true
			}
		}
		return false
	}
	switch {
	case errors.Is(err, errTimeout):
		// go-redis dials again and again, so a refused connection ends here too.
		return "check that Redis is running and reachable at this address; if it is, look at its load, and at Config.Timeout"
	case has("OOM "):
		return "Redis is out of memory: raise maxmemory, or free some"
	case has("READONLY", "read only"):
		return "this is a read-only replica: point the client at the master"
	case has("WRONGPASS", "NOAUTH", "invalid password", "without any password"):
		return "check the client's username and password"
	case has("NOPERM", "ACL failure", "can't run this command", "can't access"):
		return "give the user these ACL rights: ~" + prefix + "* " + aclRules
	case has("MOVED "):
		return "this is a Cluster node: use redis.NewClusterClient"
	case has("CLUSTERDOWN", "LOADING", "MASTERDOWN"):
		return "wait for Redis to finish loading or failing over"
	case has("MISCONF"):
		return "Redis cannot save to disk and refuses writes: see its log"
	case has("BUSY "):
		return "another script is holding Redis: SCRIPT KILL ends it"
	case has("client is closed"):
		return "close the limiter before its Redis client"
	case has("unknown command", "Error compiling", "Error running script", "user_script"):
		return "the server must run Lua scripts with the struct library, as Redis 6.2 and later and Valkey do"
	default:
		return "check that Redis is running, and reachable at this address"
	}
}
