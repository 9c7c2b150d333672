package redisstore

import (
	"crypto/sha1"
	_ "embed" // for the Lua
	"encoding/hex"
	"regexp"
)

var (
	//go:embed lua/state.lua
	stateLua string
	//go:embed lua/refund.lua
	refundLua string
	//go:embed lua/sets.lua
	setsLua string
	//go:embed lua/batch.lua
	batchLua string

	// Lua builds every function anew on each call, so most batches get a script without those that they do not need.
	lightScript = newScript(stateLua + batchLua)
	fullScript  = newScript(stateLua + refundLua + setsLua + batchLua)
)

// script holds its source and SHA-1 as go-redis takes arguments, boxed once.
type script struct{ source, sha any }

// newScript inlines the constants that are declared as `local NAME = literal`.
func newScript(source string) *script {
	for _, m := range regexp.MustCompile(`(?m)^local ([A-Z_]+) = (\S+)$`).FindAllStringSubmatch(source, -1) {
		source = regexp.MustCompile(regexp.QuoteMeta(m[0])).ReplaceAllLiteralString(source, "")
		source = regexp.MustCompile(`\b`+m[1]+`\b`).ReplaceAllLiteralString(source, m[2])
	}
	sum := sha1.Sum([]byte(source))
	return &script{source, hex.EncodeToString(sum[:])}
}
