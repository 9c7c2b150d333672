package keyfunc

import (
	"fmt"
	"slices"
	"strings"
)

var partEscaper = strings.NewReplacer(`\`, `\\`, `|`, `\|`)

// Join keys by several things at once, and is unknown if any of them is. The parts are separated by "|", and
// a "|" or "\" inside one gets a "\" in front, so different parts never make the same key.
// It panics if there are no parts, or if one is nil.
func Join(parts ...Func) Func {
	if len(parts) == 0 || slices.ContainsFunc(parts, func(f Func) bool { return f == nil }) {
		panic("headgate: keyfunc.Join needs one or more key functions, none of them nil")
	}
	parts = slices.Clone(parts)
	return func(r Request) string {
		if p, ok := r.source.(*probe); ok {
			return p.report(joinedSpelling(parts))
		}
		key := make([]byte, 0, 128)
		for _, part := range parts {
			value := part(r)
			if value == "" {
				return ""
			}
			key = appendPart(key, value)
		}
		return string(key)
	}
}

func appendPart(key []byte, value string) []byte {
	if len(key) > 0 {
		key = append(key, '|')
	}
	return append(key, partEscaper.Replace(value)...)
}

func joinedSpelling(funcs []Func) (joined spelling) {
	parts := make([]spelling, len(funcs))
	for i, f := range funcs {
		parts[i] = spellingOf(f)
		joined.secret = joined.secret || parts[i].secret
	}
	joined.parse = func(id string) (string, error) {
		ids := splitParts(id)
		if len(ids) != len(parts) {
			return "", fmt.Errorf(`the rule's key has %d parts, so a caller needs as many, with "|" between them`, len(parts))
		}
		var key []byte
		for i, part := range parts {
			value, err := part.parse(ids[i])
			if err != nil {
				return "", fmt.Errorf("part %d of the caller: %w", i+1, err)
			}
			key = appendPart(key, value)
		}
		return string(key), nil
	}
	return joined
}

// splitParts undoes appendPart.
func splitParts(s string) (parts []string) {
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
