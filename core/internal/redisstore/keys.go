package redisstore

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"strconv"
	"strings"

	"github.com/headgate/headgate/core/internal/algo"
)

// MaxPart is the longest name or key that is stored as text; a longer one is hashed.
const MaxPart = 128

// KindLetters are indexed by algo.Kind. Receipts take the letter r.
const KindLetters = "?tfsqli"

// PeriodUnits spell a period, largest first.
var PeriodUnits = [...]struct {
	Letter byte
	Micros int64
}{{'d', 86_400e6}, {'h', 3600e6}, {'m', 60e6}, {'s', 1e6}, {'u', 1}}

// The keys beside a counter end in these.
const (
	PreviousSuffix = ":p" // a quota's period that has ended
	blockSuffix    = ":b"
)

// Key is a counter's key in Redis, prefix{caller}name:t1m, and its hash tag.
type Key struct{ Text, Tag string }

// Prefix returns the start of every key, for the prefix that a user gave.
func Prefix(given string) string { return strings.TrimSuffix(cmp.Or(given, "hg"), ":") + ":" }

// scratchKey returns a new key, of no counter, that is stored wherever those with this tag are.
func scratchKey(prefix, tag string) string { return prefix + "{" + tag + "}" + rand.Text() + ":r" }

// KeyOf returns the key of op's counter.
func KeyOf(prefix string, op *algo.Op) Key {
	var room [128]byte
	b := append(append(room[:0], prefix...), '{')
	if op.Key == "" {
		b = append(b, '%') // Redis ignores an empty tag
	}
	b = AppendEscaped(b, op.Key)
	end := len(b)
	b = AppendEscaped(append(b, '}'), op.Name)
	b = append(b, ':', KindLetters[op.Kind])
	for _, unit := range PeriodUnits {
		if op.Period > 0 && op.Period%unit.Micros == 0 {
			b = append(strconv.AppendInt(b, op.Period/unit.Micros, 10), unit.Letter)
			break
		}
	}
	text := string(b)
	return Key{Text: text, Tag: text[len(prefix)+1 : end]}
}

// AppendEscaped percent-encodes all that could end a tag, pass for a hash, or upset a terminal.
func AppendEscaped(b []byte, s string) []byte {
	if len(s) > MaxPart {
		sum := sha256.Sum256([]byte(s))
		return base64.RawURLEncoding.AppendEncode(append(b, '#'), sum[:24])
	}
	const hex = "0123456789ABCDEF"
	for i := range len(s) {
		if c := s[i]; c <= ' ' || c > '~' || c == '%' || c == '#' || c == '{' || c == '}' {
			b = append(b, '%', hex[c>>4], hex[c&15])
		} else {
			b = append(b, c)
		}
	}
	return b
}
