package inspect

import (
	"encoding/base64"
	"net/url"
	"strconv"
	"strings"

	"github.com/headgate/headgate/core/internal/algo"
	"github.com/headgate/headgate/core/internal/redisstore"
)

// stored is a counter as its Redis key describes it: the inverse of redisstore.KeyOf.
type stored struct {
	redisKey redisstore.Key
	// Name and Key are as in a check. One that was too long is its hash, and Hashed says so of Key.
	Name, Key string
	Hashed    bool
	Kind      algo.Kind
	Period    int64
}

// locate returns op's counter.
func (in *Inspector) locate(op *algo.Op) stored {
	return stored{redisKey: redisstore.KeyOf(in.prefix, op), Name: op.Name, Key: op.Key, Kind: op.Kind, Period: op.Period}
}

// parse reads a Redis key. It reports false for all that redisstore.KeyOf cannot have made, such as receipts.
func (in *Inspector) parse(key string) (c stored, ok bool) {
	rest, ours := strings.CutPrefix(key, in.prefix+"{")
	tag, rest, closed := strings.Cut(rest, "}")
	colon := strings.LastIndexByte(rest, ':')
	if !ours || !closed || tag == "" || colon < 0 {
		return c, false
	}
	c.redisKey = redisstore.Key{Text: key, Tag: tag}
	if c.Kind, c.Period, ok = parseShape(rest[colon+1:]); !ok {
		return c, false
	}
	c.Name, c.Key, c.Hashed = rest[:colon], tag, isHash(tag)

	// Naming it again rejects every other spelling. A hash stands aside, as nothing gives it back.
	op, wantTag, wantName := algo.Op{Spec: algo.Spec{Kind: c.Kind, Period: c.Period}}, "%", ""
	if !c.Hashed {
		op.Key, _ = url.PathUnescape(tag) // empty for "%", as it should be
		c.Key, wantTag = op.Key, tag
	}
	if !isHash(c.Name) {
		op.Name, _ = url.PathUnescape(c.Name)
		c.Name, wantName = op.Name, c.Name
	}
	return c, redisstore.KeyOf("", &op).Text == "{"+wantTag+"}"+wantName+rest[colon:]
}

// parseShape reads a key's last part, such as "l15m".
func parseShape(text string) (kind algo.Kind, period int64, ok bool) {
	if text == "" {
		return 0, 0, false
	}
	kind = algo.Kind(max(strings.IndexByte(redisstore.KindLetters, text[0]), 0))
	if kind == 0 || kind == algo.InFlight || len(text) < 3 {
		return kind, 0, kind == algo.InFlight
	}
	n, err := strconv.ParseInt(text[1:len(text)-1], 10, 64)
	for _, unit := range redisstore.PeriodUnits {
		if err == nil && unit.Letter == text[len(text)-1] && n > 0 && n <= algo.MaxPeriod/unit.Micros {
			return kind, n * unit.Micros, true
		}
	}
	return 0, 0, false
}

var hashLen = len(redisstore.AppendEscaped(nil, strings.Repeat("x", redisstore.MaxPart+1)))

func isHash(part string) bool {
	if len(part) != hashLen || part[0] != '#' {
		return false
	}
	_, err := base64.RawURLEncoding.DecodeString(part[1:])
	return err == nil
}
