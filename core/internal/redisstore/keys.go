package redisstore

import (
	"crypto/sha256"
	"encoding/base64"
	"strconv"

	"github.com/headgate/headgate/core/internal/algo"
)

// maxPart is the longest name or key that is stored as text; a longer one is hashed.
const maxPart = 128

// kindLetters are indexed by algo.Kind. Receipts take the letter r.
const kindLetters = "?tfsqli"

// periodUnits spell a period, largest first.
var periodUnits = [...]struct {
	letter byte
	micros int64
}{{'d', 86_400e6}, {'h', 3600e6}, {'m', 60e6}, {'s', 1e6}, {'u', 1}}

// counter is a Redis key, prefix{caller}name:t1m, and its hash tag.
type counter struct{ key, tag string }

func counterOf(prefix string, op *algo.Op) counter {
	var room [128]byte
	b := append(append(room[:0], prefix...), '{')
	if op.Key == "" {
		b = append(b, '%') // Redis ignores an empty tag
	}
	b = appendEscaped(b, op.Key)
	end := len(b)
	b = appendEscaped(append(b, '}'), op.Name)
	b = append(b, ':', kindLetters[op.Kind])
	for _, unit := range periodUnits {
		if op.Period > 0 && op.Period%unit.micros == 0 {
			b = append(strconv.AppendInt(b, op.Period/unit.micros, 10), unit.letter)
			break
		}
	}
	key := string(b)
	return counter{key: key, tag: key[len(prefix)+1 : end]}
}

// appendEscaped percent-encodes all that could end a tag, pass for a hash, or upset a terminal.
func appendEscaped(b []byte, s string) []byte {
	if len(s) > maxPart {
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
