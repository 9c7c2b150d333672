package main

import (
	"context"
	"errors"
	"maps"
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
	// A caller who is neither of these is a user ID, a joined key, or whatever --key says.
	isAddress, isAPIKey bool

	// What the rules file says: the key that each rule would count them under, and the rules that exempt them.
	keyByRule  map[string]string
	exemptFrom []string
}

// ipv6Lengths are the usual groupings of IPv6. A rules file adds its own.
var ipv6Lengths = []int{64, 56, 48, 128}

// readCaller finds every key that the caller who is named may be counted under.
func (s *session) readCaller(ctx context.Context) error {
	switch {
	case s.opts.key != "":
		key := unspell(s.opts.key)
		s.caller = caller{label: spell(key), keys: []string{key}}
		return nil
	case !s.opts.apiKey:
		return s.identify(s.opts.args[0])
	}
	secret, err := s.readSecret(ctx)
	if err != nil {
		return err
	}
	// In an Authorization header the scheme is dropped, and in any other it is part of the key.
	bare, bareErr := keyfunc.APIKey("Authorization").Parse(secret)
	whole, wholeErr := keyfunc.APIKey("X-API-Key").Parse(secret)
	if bareErr != nil || wholeErr != nil || strings.Contains(secret, "\n") {
		return usage("standard input must hold one API key, on one line")
	}
	s.caller.add(whole)
	return s.identify(bare)
}

// identify takes a user ID, an address, a digest or a joined key.
func (s *session) identify(id string) error {
	c := &s.caller
	if key, err := digest.Parse(id); err == nil {
		id, c.isAPIKey = key, true
	} else if !errors.Is(err, digest.ErrAbsent) && !strings.Contains(id, "|") {
		return usage(err.Error() + "; for a caller who really is named so, use --key")
	}
	c.label, c.keyByRule = spell(id), map[string]string{}
	c.add(keyfunc.StoredKey(id))
	if key, err := keyfunc.IP().Parse(id); err == nil {
		c.add(keyfunc.FallbackKey(key))
	} else if errors.Is(err, clientip.ErrZone) {
		return usage(clientip.ErrZone.Error())
	}
	for _, bits := range ipv6Lengths {
		if key, err := keyfunc.IPv6Prefix(bits).Parse(id); err == nil {
			c.isAddress = true
			c.add(key)
		}
	}
	if prefix, err := netip.ParsePrefix(id); err == nil { // the key of a rule with any other length
		c.isAddress = true
		c.add(prefix.Masked().String())
	}
	for _, name := range slices.Sorted(maps.Keys(s.limits.rules)) {
		// A caller need not fit every rule, but a misplaced zone is a mistake under any.
		if err := s.consult(s.limits.rules[name], id); errors.Is(err, clientip.ErrZone) {
			return usage(err.Error())
		}
	}
	return nil
}

// consult adds the caller's key under a rule of the file, and notes the rule's lists.
func (s *session) consult(rule *rulesfile.Rule, id string) error {
	c := &s.caller
	check, err := rule.Check(id, "")
	if c.isAddress {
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
	if !c.isAPIKey || !takesOtherText {
		c.keyByRule[rule.Name()] = check.Key
	}
	if denied, allowed := rule.Listed(id); denied {
		s.note("On the deny list of " + spell(rule.Name()) + ": only an edit of the rules file lifts that.")
	} else if allowed {
		c.exemptFrom = append(c.exemptFrom, rule.Name())
		s.note("On the allow list of " + spell(rule.Name()) + ", which does not count them.")
	}
	return nil
}

func (c *caller) add(key string) {
	if !slices.Contains(c.keys, key) {
		c.keys = append(c.keys, key)
	}
}
