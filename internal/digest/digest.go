// Package digest holds the syntax of the digest that stands for a secret in a caller's key.
package digest

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"
)

const (
	prefix    = "sha256:"
	keptBytes = 16
	shortLen  = len(prefix) + 2*keptBytes
	fullLen   = len(prefix) + 2*sha256.Size
)

// ErrAbsent means that a text does not even start as a digest.
var ErrAbsent = errors.New("not a digest")

// Of returns the digest of secret.
func Of(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	key := append(make([]byte, 0, shortLen), prefix...)
	return string(hex.AppendEncode(key, sum[:keptBytes]))
}

// Parse reads a digest in either case, with [Of]'s digits or all of sha256sum's, and spells it as Of does.
func Parse(text string) (string, error) {
	text = strings.ToLower(text)
	digits, ok := strings.CutPrefix(text, prefix)
	if !ok {
		return "", ErrAbsent
	}
	if _, err := hex.DecodeString(digits); err != nil || len(text) != shortLen && len(text) != fullLen {
		return "", errors.New(`a digest is "sha256:" and 32 or 64 hex digits`)
	}
	return text[:shortLen], nil
}

// Count returns the number of digests that start in text.
func Count(text string) int { return strings.Count(strings.ToLower(text), prefix) }
