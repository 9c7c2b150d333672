package rulesfile

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/headgate/headgate/internal/clientip"
	"github.com/headgate/headgate/keyfunc"
)

const defaultIPv6Bits = 64

// A key is a rule's way to tell callers apart.
type key struct {
	fromRequest keyfunc.Func
	// of returns the key of a caller as people write it. Its errors never quote a possible secret.
	of    func(caller string) (string, error)
	words string // "IP address"

	global   bool
	joined   bool
	shared   bool // its counters belong to no one customer
	secret   bool // callers may be written as raw API keys
	verbatim bool // and, in a tool that lacks the key function, stay raw
}

var (
	keyKinds   = []string{"ip", "user", "apikey", "global", "header", "query", "cookie", "param", "func"}
	headerName = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")
	hexDigest  = regexp.MustCompile(`^(?i)sha256:([0-9a-f]{32})(?:[0-9a-f]{32})?$`)

	errNoCaller = errors.New("the caller is empty")
)

func (p *parser) key(n node) key {
	if len(items(n)) == 0 {
		p.fail(n.line, "key has no value")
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
			p.fail(item.line, err.Error())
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
var unknownKey = key{fromRequest: func(keyfunc.Request) string { return "" }, of: asWritten, secret: true, verbatim: true}

func (p *parser) keyPart(words []string) (key, error) {
	kind, name := strings.ToLower(words[0]), strings.Join(words[1:], " ")
	switch {
	case !slices.Contains(keyKinds, kind):
		return key{}, errors.New(unknown("key", words[0], keyKinds))
	case kind == "ip" && name == "":
		return ipKey(defaultIPv6Bits), nil
	case kind == "ip":
		bits, err := strconv.Atoi(strings.TrimPrefix(name, "/"))
		if err != nil || bits < 1 || bits > 128 {
			return key{}, errors.New(`"ip" takes only an IPv6 prefix length from 1 to 128, as in "ip /56"`)
		}
		return ipKey(bits), nil
	case kind == "global" && name == "":
		f := keyfunc.Global()
		return key{fromRequest: f, of: func(id string) (string, error) { return f.Of(id), nil }, words: "service", global: true, shared: true}, nil
	case kind == "global":
		return key{}, errors.New(`"global" takes no name`)
	case len(words) != 2 || strings.Contains(name, ","):
		return key{}, fmt.Errorf(`the key %q needs one name, as in "%s NAME"; to join keys, write a list such as [user id, ip]`, kind, kind)
	case (kind == "apikey" || kind == "header") && !headerName.MatchString(name):
		return key{}, fmt.Errorf("%q needs the name of a header, such as X-API-Key", kind)
	}
	switch kind {
	case "apikey":
		return apiKey(name), nil
	case "user":
		return plainKey(keyfunc.User(name), "user ("+name+")"), nil
	case "header":
		return plainKey(keyfunc.Header(name), "value of the header "+name), nil
	case "query":
		return plainKey(keyfunc.Query(name), "value of the query parameter "+name), nil
	case "cookie":
		return plainKey(keyfunc.Cookie(name), "value of the cookie "+name), nil
	case "param":
		return plainKey(keyfunc.Param(name), "value of the route parameter "+name), nil
	default:
		return p.funcKey(name)
	}
}

func asWritten(caller string) (string, error) {
	if caller == "" {
		return "", errNoCaller
	}
	return caller, nil
}

func plainKey(f keyfunc.Func, words string) key {
	return key{fromRequest: f, of: asWritten, words: words}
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
	k.fromRequest, k.of = f, func(caller string) (string, error) { return asWritten(f.Of(caller)) }
	return k, nil
}

func apiKey(header string) key {
	f := keyfunc.APIKey(header)
	of := func(caller string) (string, error) {
		caller = strings.TrimSpace(caller)
		if !strings.HasPrefix(strings.ToLower(caller), "sha256:") {
			return asWritten(f.Of(caller))
		}
		if m := hexDigest.FindStringSubmatch(caller); m != nil {
			return "sha256:" + strings.ToLower(m[1]), nil
		}
		return "", errors.New(`a digest is "sha256:" and 32 or 64 hex digits`)
	}
	return key{fromRequest: f, of: of, words: "API key (header " + header + ")", secret: true}
}

func ipKey(bits int) key {
	of := func(caller string) (string, error) {
		if caller == clientip.Unix {
			return caller, nil
		}
		prefix, err := parseRange(caller)
		if err != nil {
			return "", fmt.Errorf("callers are counted by address here, and %w", err)
		}
		if !prefix.IsSingleIP() && (prefix.Addr().Is4() || prefix.Bits() != bits) {
			return "", fmt.Errorf("%s is a range, and a caller is one address or one IPv6 /%d: ranges go under allow or deny, in ips", prefix, bits)
		}
		return clientip.Address{IP: prefix.Addr()}.Key(bits), nil
	}
	return key{fromRequest: keyfunc.IPv6Prefix(bits), of: of, words: fmt.Sprintf("IP address (IPv6 by /%d)", bits), shared: true}
}

var joinEscaper = strings.NewReplacer(`\`, `\\`, `|`, `\|`)

func joinedKey(parts []key) key {
	joined := key{joined: true, shared: true}
	var funcs []keyfunc.Func
	var words []string
	for _, part := range parts {
		funcs, words = append(funcs, part.fromRequest), append(words, part.words)
		joined.shared = joined.shared && part.shared
		joined.secret = joined.secret || part.secret
		joined.verbatim = joined.verbatim || part.verbatim
	}
	joined.fromRequest, joined.words = keyfunc.Join(funcs...), strings.Join(words, " and ")
	joined.of = func(caller string) (string, error) {
		values := splitJoined(caller)
		if len(values) != len(parts) {
			return "", fmt.Errorf(`the rule's key has %d parts, so a caller needs as many, with "|" between them`, len(parts))
		}
		for i, part := range parts {
			value, err := part.of(values[i])
			if err != nil {
				return "", fmt.Errorf("part %d of the caller: %w", i+1, err)
			}
			values[i] = joinEscaper.Replace(value)
		}
		return strings.Join(values, "|"), nil
	}
	return joined
}

// splitJoined undoes [keyfunc.Join].
func splitJoined(s string) (parts []string) {
	var part []byte
	for i := 0; i < len(s); i++ {
		switch {
		case s[i] == '|':
			parts, part = append(parts, string(part)), part[:0]
		case s[i] == '\\' && i+1 < len(s) && (s[i+1] == '|' || s[i+1] == '\\'):
			i++
			fallthrough
		default:
			part = append(part, s[i])
		}
	}
	return append(parts, string(part))
}
