package inspect

import (
	"cmp"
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

// testCaller returns a new caller whose counters are stored on node, which is one of the masters.
func (in *Inspector) testCaller(ctx context.Context, node redis.UniversalClient) (string, error) {
	for range 1 << 18 { // enough to hit one slot in 16,384
		caller := rand.Text()
		owner, sharded := redisstore.Owner(ctx, in.client, in.store.Key(testOp(caller, algo.Fixed)).Text)
		if !sharded || node == redis.UniversalClient(owner) {
			return caller, nil
		}
	}
	return "", errors.New("no key is routed to this node; wait for Redis to finish failing over")
}

// testOp returns a request under a limit of 1.
func testOp(caller string, kind algo.Kind) *algo.Op {
	return &algo.Op{Name: "doctor", Key: caller, Cost: 1, Spec: algo.Spec{Kind: kind, N: 1, Cap: 1, Period: 30 * algo.Second}}
}

// missingRights returns the ACL rules that the user lacks, and whether the node refuses writes as a replica.
func (in *Inspector) missingRights(ctx context.Context, node redis.UniversalClient, caller string) (missing []string, readOnly bool, err error) {
	rules, key := redisstore.ACLRules(), in.store.Key(testOp(caller, algo.Bucket)).Text
	if _, ok := in.client.(*redis.ClusterClient); ok {
		rules += " " + clusterRules
	}
	keysDenied := false
	for rule := range strings.FieldsSeq(rules) {
		switch err := node.Do(ctx, harmlessCall(rule[1:], key)...).Err(); {
		case err == nil:
		case !redisstore.IsReply(err):
			return nil, false, in.explain(err)
		case redis.IsReadOnlyError(err):
			readOnly = true
		case redis.IsPermissionError(err) && strings.Contains(err.Error(), "to access"):
			keysDenied = true
		case redis.IsPermissionError(err), redis.HasErrorPrefix(err, "unknown command"):
			missing = append(missing, rule)
		}
	}
	if keysDenied {
		missing = append(missing, "~"+globEscaper.Replace(in.prefix)+"*")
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

// testScripts has a string and a sorted set admit a request and refuse the next, and removes their counters.
func (in *Inspector) testScripts(ctx context.Context, caller string) Finding {
	f := Finding{Check: "scripts", Verdict: Failed}
	for _, kind := range []algo.Kind{algo.Fixed, algo.Log} {
		first, second := testOp(caller, kind), testOp(caller, kind)
		key := in.store.Key(first)
		_, err := in.store.DoAt(ctx, algo.Take, key, first)
		if err == nil {
			_, err = in.store.DoAt(ctx, algo.Take, key, second)
		}
		_, cleanupErr := in.store.DoAt(context.WithoutCancel(ctx), algo.Reset, key, testOp(caller, kind))
		if err := cmp.Or(err, cleanupErr); err != nil {
			f.Detail, f.Fix = strings.TrimPrefix(err.Error(), "headgate: "), redisstore.Remedy(err, in.prefix)
			return f
		}
		if !first.Fits || second.Fits {
			f.Detail, f.Fix = "a limit of 1 did not admit exactly one of two requests", "use Redis 6.2 or later, or Valkey, with room for its keys"
			return f
		}
	}
	return Finding{Check: "scripts", Verdict: OK, Detail: "a limit of 1 admitted one request and refused the next"}
}
