package redisstore

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core/internal/algo"
)

// clusterRules are the rights that go-redis needs on a Cluster.
const clusterRules = "+cluster|slots +command +asking"

// keyedArgs follow the key in a call of each command that changes nothing, if the key does not exist.
var keyedArgs = map[string][]string{
	"mget": {}, "pttl": {}, "unlink": {}, "zcard": {},
	"set": {"", "XX"}, "getrange": {"0", "0"}, "setrange": {"0", ""}, "pexpire": {"1"}, "zadd": {"XX", "0", ""}, "zrem": {""},
	"zrangebylex": {"-", "+"}, "zlexcount": {"-", "+"},
	"zrange": {"0", "0"}, "zcount": {"0", "0"}, "zremrangebyrank": {"0", "0"}, "zremrangebyscore": {"0", "0"},
}

// Trial tries one master with counters of its own.
type Trial struct {
	store *Store
	node  redis.UniversalClient
	key   string
}

// Trial returns a trial of one of Masters. It fails if the node gives no answer, or refuses the password.
func (s *Store) Trial(ctx context.Context, node redis.UniversalClient) (*Trial, error) {
	if err := node.Time(ctx).Err(); err != nil && (!isReply(err) || redis.IsAuthError(err)) {
		return nil, s.explain(err)
	}
	t := &Trial{store: s, node: node}
	for range 1 << 18 { // enough to hit one slot in 16,384
		t.key = rand.Text()
		if t.onNode(ctx) {
			return t, nil
		}
	}
	return nil, errors.New("no key is routed to this node; wait for Redis to finish failing over")
}

func (t *Trial) op(kind algo.Kind) []algo.Op {
	return []algo.Op{{Name: "doctor", Key: t.key, Cost: 1, Spec: algo.Spec{Kind: kind, N: 1, Cap: 1, Period: 30 * algo.Second}}}
}

func (t *Trial) counter(kind algo.Kind) counter { return counterOf(t.store.cfg.Prefix, &t.op(kind)[0]) }

func (t *Trial) onNode(ctx context.Context) bool {
	owner, sharded := t.store.owner(ctx, t.counter(algo.Fixed).key)
	return !sharded || t.node == redis.UniversalClient(owner)
}

// Rights returns the ACL rules that the user lacks, and whether the node refuses writes as a replica.
func (t *Trial) Rights(ctx context.Context) (missing []string, readOnly bool, err error) {
	rules, key := aclRules, t.counter(algo.Bucket).key
	if _, ok := t.store.cfg.Client.(*redis.ClusterClient); ok {
		rules += " " + clusterRules
	}
	keysDenied := false
	for rule := range strings.FieldsSeq(rules) {
		switch err := t.node.Do(ctx, harmlessCall(rule[1:], key)...).Err(); {
		case err == nil:
		case !isReply(err):
			return nil, false, t.store.explain(err)
		case redis.IsReadOnlyError(err):
			readOnly = true
		case redis.IsPermissionError(err) && strings.Contains(err.Error(), "to access"):
			keysDenied = true
		case redis.IsPermissionError(err), redis.HasErrorPrefix(err, "unknown command"):
			missing = append(missing, rule)
		}
	}
	if keysDenied {
		missing = append(missing, "~"+globEscaper.Replace(t.store.cfg.Prefix)+"*")
	}
	return missing, readOnly, nil
}

// harmlessCall returns go-redis's arguments for a call that needs the right to command.
func harmlessCall(command, key string) (args []any) {
	words := strings.Split(command, "|")
	if rest, keyed := keyedArgs[command]; keyed {
		words = append([]string{command, key}, rest...)
	} else if strings.HasPrefix(command, "eval") { // to EVALSHA this is an unknown script, which is no matter of rights
		words = []string{command, "return 1", "1", key}
	}
	for _, word := range words {
		args = append(args, word)
	}
	return args
}

// Decide has each script admit a request and refuse the next, and removes their counters.
func (t *Trial) Decide(ctx context.Context) (fix string, err error) {
	for _, kind := range []algo.Kind{algo.Fixed, algo.Log} {
		first, second, key := t.op(kind), t.op(kind), t.counter(kind)
		if err = t.store.one(ctx, algo.Take, key, first); err == nil {
			err = t.store.one(ctx, algo.Take, key, second)
		}
		if cleanup := t.store.one(context.WithoutCancel(ctx), algo.Reset, key, t.op(kind)); err == nil {
			err = cleanup
		}
		if err != nil {
			return remedy(err, t.store.cfg.Prefix), err
		}
		if !first[0].Fits || second[0].Fits {
			return "use Redis 6.2 or later, or Valkey, with room for its keys", errors.New("a limit of 1 did not admit exactly one of two requests")
		}
	}
	return "", nil
}
