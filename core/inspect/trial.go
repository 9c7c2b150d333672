package inspect

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/redisstore"
)

// clusterRules are the rights that go-redis needs on a Cluster.
const clusterRules = "+cluster|slots +command +asking"

// trial tries one master with counters of its own.
type trial struct {
	in   *Inspector
	node redis.UniversalClient
	key  string
}

// newTrial returns a trial of one of masters. It fails if the node gives no answer, or refuses the password.
func (in *Inspector) newTrial(ctx context.Context, node redis.UniversalClient) (*trial, error) {
	if err := node.Time(ctx).Err(); err != nil && (!isReply(err) || redis.IsAuthError(err)) {
		return nil, in.explain(err)
	}
	t := &trial{in: in, node: node}
	for range 1 << 18 { // enough to hit one slot in 16,384
		t.key = rand.Text()
		if t.onNode(ctx) {
			return t, nil
		}
	}
	return nil, errors.New("no key is routed to this node; wait for Redis to finish failing over")
}

func (t *trial) op(kind algo.Kind) *algo.Op {
	return &algo.Op{Name: "doctor", Key: t.key, Cost: 1, Spec: algo.Spec{Kind: kind, N: 1, Cap: 1, Period: 30 * algo.Second}}
}

func (t *trial) counter(kind algo.Kind) redisstore.Key {
	return redisstore.KeyOf(t.in.prefix, t.op(kind))
}

func (t *trial) onNode(ctx context.Context) bool {
	owner, sharded := redisstore.Owner(ctx, t.in.client, t.counter(algo.Fixed).Text)
	return !sharded || t.node == redis.UniversalClient(owner)
}

// rights returns the ACL rules that the user lacks, and whether the node refuses writes as a replica.
func (t *trial) rights(ctx context.Context) (missing []string, readOnly bool, err error) {
	rules, key := redisstore.ACLRules(), t.counter(algo.Bucket).Text
	if _, ok := t.in.client.(*redis.ClusterClient); ok {
		rules += " " + clusterRules
	}
	keysDenied := false
	for rule := range strings.FieldsSeq(rules) {
		switch err := t.node.Do(ctx, harmlessCall(rule[1:], key)...).Err(); {
		case err == nil:
		case !isReply(err):
			return nil, false, t.in.explain(err)
		case redis.IsReadOnlyError(err):
			readOnly = true
		case redis.IsPermissionError(err) && strings.Contains(err.Error(), "to access"):
			keysDenied = true
		case redis.IsPermissionError(err), redis.HasErrorPrefix(err, "unknown command"):
			missing = append(missing, rule)
		}
	}
	if keysDenied {
		missing = append(missing, "~"+globEscaper.Replace(t.in.prefix)+"*")
	}
	return missing, readOnly, nil
}

// harmlessCall returns go-redis's arguments for a call that needs the right to command.
func harmlessCall(command, key string) (args []any) {
	words := strings.Split(command, "|")
	if at := slices.IndexFunc(redisstore.Rights, func(r redisstore.Right) bool { return r.Command == command }); at >= 0 {
		words = append([]string{command, key}, redisstore.Rights[at].Args...)
	} else if strings.HasPrefix(command, "eval") { // to EVALSHA this is an unknown script, which is no matter of rights
		words = []string{command, "return 1", "1", key}
	}
	for _, word := range words {
		args = append(args, word)
	}
	return args
}

// decide has a string and a sorted set admit a request and refuse the next, and removes their counters.
func (t *trial) decide(ctx context.Context) (fix string, err error) {
	for _, kind := range []algo.Kind{algo.Fixed, algo.Log} {
		first, second, key := t.op(kind), t.op(kind), t.counter(kind)
		if _, err = t.in.store.DoAt(ctx, algo.Take, key, first); err == nil {
			_, err = t.in.store.DoAt(ctx, algo.Take, key, second)
		}
		if _, cleanup := t.in.store.DoAt(context.WithoutCancel(ctx), algo.Reset, key, t.op(kind)); err == nil {
			err = cleanup
		}
		if err != nil {
			return redisstore.Remedy(err, t.in.prefix), err
		}
		if !first.Fits || second.Fits {
			return "use Redis 6.2 or later, or Valkey, with room for its keys", errors.New("a limit of 1 did not admit exactly one of two requests")
		}
	}
	return "", nil
}

// isReply reports whether err is the server's answer, and not the lack of one.
func isReply(err error) bool {
	_, ok := errors.AsType[redis.Error](err)
	return ok
}
