package inspect

import (
	"encoding/base64"
	"net/url"
	"strconv"
	"strings"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/redisstore"
)

// cutTag returns the hash tag of a Redis key, and what follows it. The tag is "" if the key is not under the prefix.
func (in *Inspector) cutTag(key string) (tag, rest string) {
	rest, ours := strings.CutPrefix(key, in.prefix+"{")
	if !ours {
		return "", ""
	}
	tag, rest, _ = strings.Cut(rest, "}")
	return tag, rest
}

// parse is the inverse of redisstore.KeyOf. It reports false for a key that KeyOf cannot have made, such as a receipt.
func (in *Inspector) parse(key string) (Counter, bool) {
	tag, rest := in.cutTag(key)
	colon := strings.LastIndexByte(rest, ':')
	if tag == "" || colon < 0 {
		return Counter{}, false
	}
	kind, period, shapeOK := parseShape(rest[colon+1:])
	name, nameOK := unescape(rest[:colon])
	caller, callerOK := unescape(tag)
	c := Counter{Name: name, Key: caller, Hashed: isHash(tag), RedisKey: key, Algorithm: algorithms[kind], Period: duration(period)}
	return c, shapeOK && nameOK && (callerOK || tag == "%") // that is the tag of an empty key
}

// unescape is the inverse of redisstore.AppendEscaped, and rejects every other spelling. A hash stays as it is.
func unescape(part string) (text string, ok bool) {
	if isHash(part) {
		return part, true
	}
	text, _ = url.PathUnescape(part)
	return text, escape(text) == part
}

func escape(text string) string { return string(redisstore.AppendEscaped(make([]byte, 0, 64), text)) }

// parseShape reads a key's last part, such as "l15m".
func parseShape(text string) (kind algo.Kind, period int64, ok bool) {
	if len(text) < 3 {
		return algo.InFlight, 0, text == string(redisstore.KindLetters[algo.InFlight])
	}
	kind = algo.Kind(max(strings.IndexByte(redisstore.KindLetters, text[0]), 0))
	n, _ := strconv.ParseInt(text[1:len(text)-1], 10, 64)
	for _, unit := range redisstore.PeriodUnits {
		if unit.Letter == text[len(text)-1] && n <= algo.MaxPeriod/unit.Micros {
			period = n * unit.Micros
		}
	}
	// Spelling it again rejects "60m" for "1h".
	again := redisstore.KeyOf("", &algo.Op{Spec: algo.Spec{Kind: kind, Period: period}})
	return kind, period, kind != 0 && kind != algo.InFlight && again.Text == "{%}:"+text
}

var hashLen = len(escape(strings.Repeat("x", redisstore.MaxPart+1)))

func isHash(part string) bool {
	if len(part) != hashLen || part[0] != '#' {
		return false
	}
	_, err := base64.RawURLEncoding.DecodeString(part[1:])
	return err == nil
}
