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
func (f Func) Parse(id string) (string, error) { return f.Parser()(id) }

// Parser returns [Func.Parse] for a long list of callers. It makes the two calls to f now, and none later.
func (f Func) Parser() func(id string) (string, error) { return spellingOf(f).parse }

// Of is [Func.Parse] without the error. It takes an id that does not fit as written, since a function may rename
// some keys. But if that could be a secret, it logs the error to slog.Default() and returns "".
func (f Func) Of(id string) string {
	s := spellingOf(f)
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

// A wrapper is a function that puts fixed text around the key of a built-in one. A built-in one wraps itself in no text.
type wrapper struct {
	inner          spelling
	prefix, suffix string
	unknownKey     string // what it returns when the built-in one does not know the caller, such as "anonymous"
}

// parse leaves an id that is already one of the wrapper's keys as it is.
func (w wrapper) parse(id string) (string, error) {
	if id != "" && id == w.unknownKey {
		return id, nil
	}
	if w.prefix != "" || w.suffix != "" {
		unwrapped := strings.TrimSuffix(strings.TrimPrefix(id, w.prefix), w.suffix)
		if key, err := w.wrap(unwrapped); err == nil && key == id {
			return id, nil
		}
	}
	return w.wrap(id)
}

func (w wrapper) wrap(id string) (string, error) {
	key, err := w.inner.parse(id)
	if err != nil {
		return "", err
	}
	return w.prefix + key + w.suffix, nil
}

func asWritten(id string) (string, error) {
	if id == "" {
		return "", errors.New("the caller is empty")
	}
	return id, nil
}

var warnedSecret atomic.Bool

// asWrittenBesideSecrets is for a function that uses APIKey for only some of its keys, or rewrites them.
func asWrittenBesideSecrets(id string) (string, error) {
	if id != "" && digest.Count(id) == 0 && !warnedSecret.Swap(true) {
		slog.Warn("headgate: a key function does more than wrap keyfunc.APIKey, so its callers are taken as written",
			"fix", "name a caller by the key that the function returns, and never by a raw API key: see keyfunc.Digest")
	}
	return asWritten(id)
}
