package main

import (
	"context"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/headgate/headgate/gate"
	"github.com/headgate/headgate/internal/clientip"
	"github.com/headgate/headgate/keyfunc"
	"github.com/headgate/headgate/rulesfile"
)

const secretAsArgument = "--api-key reads the key from standard input, since an argument stays in the shell's history; give it no value and no caller"

// caller is whom the operator asks about.
type caller struct {
	label string   // never a secret
	keys  []string // that their counters may have
	lists notes    // of the rules file that they are on
	plain bool     // neither an address nor an API key, as far as can be told
}

// digest is what keyfunc.Digest gives, or all of sha256sum's digits.
var digest = regexp.MustCompile(`^(?i)(sha256:[0-9a-f]{32})(?:[0-9a-f]{32})?$`)

// ipv6Lengths are the usual groupings of IPv6. A rules file adds its own.
var ipv6Lengths = []int{64, 56, 48, 128}

func callerFrom(ctx context.Context, con console, opts *options, l *limits) (*caller, error) {
	switch {
	case opts.apiKey && (len(opts.args) > 0 || opts.key != ""):
		return nil, usage(secretAsArgument)
	case opts.apiKey:
		secret, err := con.readSecret(ctx)
		if err != nil {
			return nil, err
		}
		return secretCaller(secret, l)
	case opts.key != "" && len(opts.args) == 0:
		key := unspell(opts.key)
		return &caller{label: spell(key), keys: []string{key}}, nil
	case opts.key == "" && len(opts.args) == 1 && opts.args[0] != "":
		return namedCaller(opts.args[0], l), nil
	default:
		return nil, usage("name one caller: a user ID, an IP address, --api-key or --key")
	}
}

func secretCaller(secret string, l *limits) (*caller, error) {
	// In an Authorization header the scheme is dropped, and in any other it is part of the key.
	bare, whole := keyfunc.APIKey("Authorization").Of(secret), keyfunc.APIKey("X-API-Key").Of(secret)
	if bare == "" || strings.Contains(secret, "\n") {
		return nil, usage("standard input must hold one API key, on one line")
	}
	c := namedCaller(bare, l)
	c.add(whole)
	return c, nil
}

func namedCaller(id string, l *limits) *caller {
	if m := digest.FindStringSubmatch(id); m != nil {
		id = strings.ToLower(m[1])
	}
	_, isAddress := clientip.Parse(strings.TrimSpace(id))
	if _, err := netip.ParsePrefix(id); err == nil || id == clientip.Unix {
		isAddress = true
	}
	c := &caller{label: spell(id), plain: !isAddress && !digest.MatchString(id)}
	byID := gate.Rule{Key: keyfunc.User("id")} // the gate knows how keys are spelled
	c.add(byID.Check(id).Key)
	if isAddress {
		c.add(byID.FallbackCheck(id).Key)
		for _, bits := range ipv6Lengths {
			c.add(keyfunc.IPv6Prefix(bits).Of(id))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.rules)) {
		if l.only == "" || l.only == name {
			c.consult(l.rules[name], id)
		}
	}
	return c
}

// consult adds the caller's key under a rule of the file, and notes the rule's lists.
func (c *caller) consult(rule *rulesfile.Rule, id string) {
	check, err := rule.Check(id, "")
	everyones := check.Key == keyfunc.Global().Of("")
	digested := strings.Count(check.Key, "sha256:") > strings.Count(strings.ToLower(id), "sha256:") // an argument is no secret
	if err != nil || digested {
		return
	}
	if !everyones {
		c.add(check.Key)
	}
	if denied, allowed := rule.Listed(id); denied {
		c.lists.add("On the deny list of " + spell(rule.Name()) + ": only an edit of the rules file lifts that.")
	} else if allowed {
		c.lists.add("On the allow list of " + spell(rule.Name()) + ", which does not count them.")
	}
}

func (c *caller) add(key string) {
	if !slices.Contains(c.keys, key) {
		c.keys = append(c.keys, key)
	}
}
