package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/headgate/headgate/core/internal/redisstore"
)

// Verdict is how a check came out.
type Verdict string

// The verdicts.
const (
	OK      Verdict = "ok"
	Unknown Verdict = "unknown" // the server would not say
	Warning Verdict = "warning" // limits work, but may not always hold
	Failed  Verdict = "failed"  // limits do not work
)

// Finding is the result of one check on one node.
type Finding struct {
	Node    string  `json:"node,omitempty"` // its address, on a Cluster or Ring
	Check   string  `json:"check"`          // "scripts", "rights", "writable", "eviction" or "round trip"
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
	Fix     string  `json:"fix,omitempty"` // empty if the verdict is OK
}

// Diagnose checks each master for what a limiter needs. It writes two counters of its own there, and removes them.
// The error is for the masters that gave no answer, and comes with the findings of the others.
func (in *Inspector) Diagnose(ctx context.Context) ([]Finding, error) {
	nodes, err := in.masters(ctx)
	if err != nil {
		return nil, err
	}
	var all []Finding
	var errs []error
	for _, node := range nodes {
		findings, err := in.diagnose(ctx, node)
		if client, ok := node.(*redis.Client); ok && len(nodes) > 1 {
			for i := range findings {
				findings[i].Node = client.Options().Addr
			}
			if err != nil {
				err = fmt.Errorf("%s: %w", client.Options().Addr, err)
			}
		}
		all, errs = append(all, findings...), append(errs, err)
	}
	return all, errors.Join(errs...)
}

func (in *Inspector) diagnose(ctx context.Context, node redis.UniversalClient) ([]Finding, error) {
	trip, err := roundTrip(ctx, node)
	if err != nil {
		return nil, in.explain(err)
	}
	caller, err := in.testCaller(ctx, node)
	if err != nil {
		return nil, err
	}
	missing, readOnly, err := in.missingRights(ctx, node, caller)
	if err != nil {
		return nil, err
	}
	scripts := in.testScripts(ctx, caller)
	rights := Finding{Check: "rights", Verdict: OK, Detail: "the user has every right that a limiter needs"}
	if rules := strings.Join(missing, " "); rules != "" {
		rights.Verdict, rights.Detail, rights.Fix = Failed, "the user lacks "+rules, "ACL SETUSER <user> "+rules
	}
	return []Finding{scripts, rights, writable(ctx, node, readOnly, scripts.Verdict == OK), eviction(ctx, node), trip}, nil
}

func writable(ctx context.Context, node redis.UniversalClient, readOnly, wrote bool) Finding {
	f := Finding{Check: "writable", Fix: "point the client at the master"}
	switch role := info(ctx, node, "replication")["role"]; {
	case readOnly:
		f.Verdict, f.Detail = Failed, "this is a read-only replica"
	case role == "slave":
		f.Verdict, f.Detail = Warning, "this is a replica, so its counters are shared with no other node"
	case wrote || role == "master":
		f.Verdict, f.Detail, f.Fix = OK, "this is no read-only replica", ""
	default:
		f.Verdict, f.Detail, f.Fix = Unknown, "no write got through", "mend the scripts first"
	}
	return f
}

func eviction(ctx context.Context, node redis.UniversalClient) Finding {
	memory := info(ctx, node, "memory")
	policy := memory["maxmemory_policy"]
	if policy == "" {
		policy = node.ConfigGet(ctx, "maxmemory-policy").Val()["maxmemory-policy"]
	}
	f := Finding{Check: "eviction", Verdict: OK, Detail: "maxmemory-policy is " + policy}
	switch policy {
	case "noeviction":
	case "":
		f.Verdict, f.Detail = Unknown, "neither INFO nor CONFIG gave the maxmemory-policy"
		f.Fix = "give the user the ACL right +info, or see in your provider's settings that it is noeviction"
	default:
		f.Verdict, f.Fix = Warning, "set maxmemory-policy to noeviction, or give the limits a Redis of their own"
		f.Detail += ", so a full Redis drops counters and frees their callers"
		if memory["maxmemory"] == "0" {
			f.Detail += " (once maxmemory is set)"
		}
	}
	return f
}

// info returns the fields of a section of INFO, or none if it is denied.
func info(ctx context.Context, node redis.UniversalClient, section string) map[string]string {
	fields := map[string]string{}
	for line := range strings.Lines(node.Info(ctx, section).Val()) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		fields[name] = value
	}
	return fields
}

// roundTrip fails if the node gives no answer, or refuses the password.
func roundTrip(ctx context.Context, node redis.UniversalClient) (Finding, error) {
	const slow = 25 * time.Millisecond // a tenth of a limiter's default timeout
	var times [9]time.Duration
	for i := range times {
		start := time.Now()
		// A command that is denied has made the trip too.
		if err := node.Time(ctx).Err(); err != nil && (!redisstore.IsReply(err) || redis.IsAuthError(err)) {
			return Finding{}, err
		}
		times[i] = time.Since(start)
	}
	slices.Sort(times[:])
	median := times[len(times)/2]
	f := Finding{Check: "round trip", Verdict: OK}
	f.Detail = fmt.Sprintf("%.2f ms from here (median of %d)", median.Seconds()*1000, len(times))
	if median > slow {
		f.Verdict, f.Fix = Warning, "every limited request waits that long: move Redis nearer the service, or raise Config.Timeout"
	}
	return f, nil
}
