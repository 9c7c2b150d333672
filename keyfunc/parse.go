package keyfunc

import (
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"

	"github.com/headgate/headgate/internal/digest"
)

// Parse returns the key that f gives to the caller whom an operator knows as id:
//
//   - [IP], [IPv6Prefix] and a nil Func turn an address into its key;
//   - [APIKey] digests a secret, and leaves a digest as it is;
//   - [Global] returns its one key;
//   - [Join] takes its parts with "|" between them, and parses each;
//   - a function that only returns the key of one of these, alone or inside fixed text, does as that one does;
//   - any other function takes the key itself. If it uses APIKey, a secret cannot be told from another kind
//     of key, so the first id without a digest is logged as a likely mistake.
//
// To learn which it is, Parse calls f twice on an empty request whose context is cancelled, and recovers
// from a panic. The functions above give f a made-up key and then "", never id. So f should have no effect
// but its result, and release any lock with defer. Parse cannot see that f treats particular keys specially.
//
// The error is for an id that can be no caller of f. It never quotes a possible secret.
func (f Func) Parse(id string) (string, error) { return f.spelling().parse(id) }

// Of is [Func.Parse] without the error. It takes an id that does not fit as written, since a function may rename
// some keys. But if that could be a secret, it logs the error to slog.Default() and returns "".
func (f Func) Of(id string) string {
	s := f.spelling()
	key, err := s.parse(id)
	switch {
	case err == nil:
		return key
	case !s.secret:
		return id
	default:
		slog.Warn("headgate: the caller does not fit the key function, and so has no counter", "error", err)
		return ""
	}
}

// A spelling turns what people call a caller into a Func's key.
type spelling struct {
	parse func(id string) (string, error)
	// secret is set if an id may be a secret.
	secret bool
}

var errNoCaller = errors.New("the caller is empty")

// sampleKey can be found in a function's result, and is no real caller's key. It has parts of both a digest and
// an address, so that a function that rewrites either is seen to.
var sampleKey = digest.Of("headgate: sample key") + "-192.0.2.0::/64"

func (f Func) spelling() spelling {
	if f == nil {
		f = IP()
	}
	known, unknown := runProbe(f, sampleKey), runProbe(f, "")
	switch {
	case known.hasOneInput() && unknown.hasOneInput() && strings.Count(known.result, sampleKey) == 1:
		before, after, _ := strings.Cut(known.result, sampleKey)
		return known.spellings[0].wrapped(before, after, unknown.result)
	case known.metSecret() || unknown.metSecret():
		return spelling{parse: asWrittenBesideSecrets, secret: true}
	default:
		return spelling{parse: asWritten}
	}
}

// wrapped is the spelling of a function that puts s's key between two texts, and returns otherwise if there is none.
func (s spelling) wrapped(before, after, otherwise string) spelling {
	parse := func(id string) (string, error) {
		inner := strings.TrimSuffix(strings.TrimPrefix(id, before), after)
		key, err := s.parse(inner)
		isKey := id == otherwise || (err == nil && id == before+key+after)
		if isKey && id != "" {
			return id, nil
		}
		key, err = s.parse(id)
		if err != nil {
			return "", err
		}
		return before + key + after, nil
	}
	return spelling{parse: parse, secret: s.secret}
}

func asWritten(id string) (string, error) {
	if id == "" {
		return "", errNoCaller
	}
	return id, nil
}

var warnedSecret atomic.Bool

func asWrittenBesideSecrets(id string) (string, error) {
	if id != "" && digest.Count(id) == 0 && !warnedSecret.Swap(true) {
		slog.Warn("headgate: a key function does more than wrap keyfunc.APIKey, so its callers are taken as written",
			"fix", "name a caller by the key that the function returns, and never by a raw API key: see keyfunc.Digest")
	}
	return asWritten(id)
}
