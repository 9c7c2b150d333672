package main

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/headgate/headgate/internal/clientip"
	"github.com/headgate/headgate/internal/digest"
	"github.com/headgate/headgate/keyfunc"
	"github.com/headgate/headgate/rulesfile"
)

const secretAsArgument = "--api-key reads the key from standard input, since an argument stays in the shell's history; give it no value and no caller"

// caller is whom the operator asks about.
type caller struct {
	label string   // never a secret
	keys  []string // that their counters may have
	kind  callerKind
	notes notes

	// What the rules file says: the key that each rule would count them under, and the rules that exempt them.
	keyByRule  map[string]string
	exemptFrom []string
}

// callerKind is what a caller's name looks like.
type callerKind uint8

const (
	otherCaller callerKind = iota
	addressCaller
	apiKeyCaller
	exactKeyCaller // from --key
)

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
		return &caller{label: spell(key), keys: []string{key}, kind: exactKeyCaller}, nil
	case opts.key == "" && len(opts.args) == 1 && opts.args[0] != "":
		return namedCaller(opts.args[0], l)
	default:
		return nil, usage("name one caller: a user ID, an IP address, --api-key or --key")
	}
}

func secretCaller(secret string, l *limits) (*caller, error) {
	// In an Authorization header the scheme is dropped, and in any other it is part of the key.
	bare, bareErr := keyfunc.APIKey("Authorization").Parse(secret)
	whole, wholeErr := keyfunc.APIKey("X-API-Key").Parse(secret)
	if bareErr != nil || wholeErr != nil || strings.Contains(secret, "\n") {
		return nil, usage("standard input must hold one API key, on one line")
	}
	c, err := namedCaller(bare, l)
	if err != nil {
		return nil, err
	}
	c.add(whole)
	return c, nil
}

func namedCaller(id string, l *limits) (*caller, error) {
	c := &caller{keyByRule: map[string]string{}}
	if key, err := digest.Parse(id); err == nil {
		id, c.kind = key, apiKeyCaller
	}
	c.label = spell(id)
	c.add(keyfunc.StoredKey(id))
	if key, err := keyfunc.IP().Parse(id); err == nil {
		c.add(keyfunc.FallbackKey(key))
	} else if errors.Is(err, clientip.ErrZone) {
		return nil, usage(clientip.ErrZone.Error())
	}
	for _, bits := range ipv6Lengths {
		if key, err := keyfunc.IPv6Prefix(bits).Parse(id); err == nil {
			c.kind = addressCaller
			c.add(key)
		}
	}
	if prefix, err := netip.ParsePrefix(id); err == nil { // the key of a rule with any other length
		c.kind = addressCaller
		c.add(prefix.Masked().String())
	}
	for _, name := range l.names() {
		// A caller need not fit every rule, but a misplaced zone is a mistake under any.
		if err := c.consult(l.rules[name], id); errors.Is(err, clientip.ErrZone) {
			return nil, usage(err.Error())
		}
	}
	return c, nil
}

// consult adds the caller's key under a rule of the file, and notes the rule's lists.
func (c *caller) consult(rule *rulesfile.Rule, id string) error {
	check, err := rule.Check(id, "")
	if c.kind == addressCaller {
		// A rule that counts something else knows an address only as that of its unknown callers.
		if fallback, fallbackErr := rule.FallbackCheck(id, ""); fallbackErr == nil {
			check, err = fallback, nil
		}
	}
	if err != nil {
		return err
	}
	if digest.Count(check.Key) > digest.Count(id) {
		return nil // the rule took the argument for a secret, which it must not be
	}
	if global := keyfunc.Global().Of(""); check.Key == global && id != global {
		return nil // that counter is everybody's
	}
	c.add(check.Key)
	// A rule that keeps a digest as it is written, and takes no secrets, counts something other than API keys.
	probe, err := rule.Check("secret", "")
	takesOtherText := err == nil && digest.Count(probe.Key) == 0
	if c.kind != apiKeyCaller || !takesOtherText {
		c.keyByRule[rule.Name()] = check.Key
	}
	if denied, allowed := rule.Listed(id); denied {
		c.notes.add("On the deny list of " + spell(rule.Name()) + ": only an edit of the rules file lifts that.")
	} else if allowed {
		c.exemptFrom = append(c.exemptFrom, rule.Name())
		c.notes.add("On the allow list of " + spell(rule.Name()) + ", which does not count them.")
	}
	return nil
}

func (c *caller) add(key string) {
	if !slices.Contains(c.keys, key) {
		c.keys = append(c.keys, key)
	}
}
