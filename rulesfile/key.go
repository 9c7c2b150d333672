package rulesfile

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/headgate/headgate/internal/clientip"
	"github.com/headgate/headgate/keyfunc"
)

// A key is a rule's way to tell callers apart.
type key struct {
	f     keyfunc.Func
	words string // "IP address"

	global   bool // all callers share one counter
	joined   bool // it has several parts
	shared   bool // its counters belong to no one customer
	secret   bool // callers may be written as raw API keys
	verbatim bool // the function is the program's, so its keys may hold a secret and are never shown

	parseOtherParts func(caller string) (string, error) // of a joined key: it leaves the program's parts as written
}

// The program's function may give some callers a key of its own, such as "office" or an API key's owner. Nothing shows
// whether it does, so what the file says of a caller also holds for a key in which that function's part is exactly as written.

// asWritten returns that key for a caller. It is "" if k has no such function, or the caller does not fit its other parts.
func (k *key) asWritten(caller string) string {
	switch {
	case !k.verbatim:
		return ""
	case !k.joined:
		return caller
	default:
		key, _ := k.parseOtherParts(caller)
		return key
	}
}

// mayBeRenamed reports whether a caller who could not be parsed, with err, may have such a key.
func (k *key) mayBeRenamed(caller string, err error) bool {
	return err != nil && k.asWritten(caller) != "" && !errors.Is(err, clientip.ErrZone)
}

var (
	defaultKey = ipKey(64)
	keyKinds   = []string{"ip", "user", "apikey", "global", "header", "query", "cookie", "param", "func"}
	headerName = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")
)

// key reads a rule's key, which may be absent.
func (p *parser) key(n *yaml.Node) key {
	if n == nil {
		return defaultKey
	}
	if len(items(n)) == 0 {
		p.fail(n.Line, "key has no value")
		return unknownKey
	}
	var parts []key
	for _, item := range items(n) {
		text, ok := p.text(item, "key")
		if !ok {
			return unknownKey
		}
		part, err := p.keyPart(strings.Fields(text))
		if err != nil {
			p.fail(item.Line, err.Error())
			return unknownKey
		}
		parts = append(parts, part)
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return joinedKey(parts)
}

// unknownKey stands in for a key that could not be read, or that only the service knows.
var unknownKey = key{f: func(keyfunc.Request) string { return "" }, secret: true, verbatim: true}

func (p *parser) keyPart(words []string) (key, error) {
	kind, name := strings.ToLower(words[0]), strings.Join(words[1:], " ")
	switch {
	case !slices.Contains(keyKinds, kind):
		return key{}, errors.New(unknown("key", words[0], keyKinds))
	case kind == "ip" && name == "":
		return defaultKey, nil
	case kind == "ip":
		bits, err := strconv.Atoi(strings.TrimPrefix(name, "/"))
		if err != nil || bits < 1 || bits > 128 {
			return key{}, errors.New(`"ip" takes only an IPv6 prefix length from 1 to 128, as in "ip /56"`)
		}
		return ipKey(bits), nil
	case kind == "global" && name == "":
		return key{f: keyfunc.Global(), words: "service", global: true, shared: true}, nil
	case kind == "global":
		return key{}, errors.New(`"global" takes no name`)
	case len(words) != 2 || strings.Contains(name, ","):
		return key{}, fmt.Errorf(`the key %q needs one name, as in "%s NAME"; to join keys, write a list such as [user id, ip]`, kind, kind)
	case (kind == "apikey" || kind == "header") && !headerName.MatchString(name):
		return key{}, fmt.Errorf("%q needs the name of a header, such as X-API-Key", kind)
	}
	switch kind {
	case "apikey":
		return key{f: keyfunc.APIKey(name), words: "API key (header " + name + ")", secret: true}, nil
	case "user":
		return key{f: keyfunc.User(name), words: "user (" + name + ")"}, nil
	case "header":
		return key{f: keyfunc.Header(name), words: "value of the header " + name}, nil
	case "query":
		return key{f: keyfunc.Query(name), words: "value of the query parameter " + name}, nil
	case "cookie":
		return key{f: keyfunc.Cookie(name), words: "value of the cookie " + name}, nil
	case "param":
		return key{f: keyfunc.Param(name), words: "value of the route parameter " + name}, nil
	default:
		return p.funcKey(name)
	}
}

func (p *parser) funcKey(name string) (key, error) {
	k := unknownKey
	k.words = "caller (the program's key function " + name + ")"
	if p.funcs == nil {
		return k, nil
	}
	f := p.funcs[name]
	if f == nil {
		return key{}, fmt.Errorf("the program has no key function %q: its Config.Keys has [%s]", name, abridge(slices.Sorted(maps.Keys(p.funcs))))
	}
	k.f = f
	return k, nil
}

func ipKey(bits int) key {
	return key{f: keyfunc.IPv6Prefix(bits), words: fmt.Sprintf("IP address (IPv6 by /%d)", bits), shared: true}
}

func joinedKey(parts []key) key {
	joined := key{joined: true, shared: true}
	var funcs, others []keyfunc.Func
	var words []string
	for _, part := range parts {
		funcs, words = append(funcs, part.f), append(words, part.words)
		joined.shared = joined.shared && part.shared
		joined.secret = joined.secret || part.secret
		joined.verbatim = joined.verbatim || part.verbatim
		if part.verbatim {
			part = unknownKey
		}
		others = append(others, part.f)
	}
	joined.parseOtherParts = keyfunc.Join(others...).Parser()
	joined.f, joined.words = keyfunc.Join(funcs...), strings.Join(words, " and ")
	return joined
}
