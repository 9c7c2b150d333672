package keyfunc

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"net/textproto"
	"strings"
)

const (
	digestPrefix = "sha256:"
	digestBytes  = 16
	digestLen    = len(digestPrefix) + 2*digestBytes
)

// APIKey keys by the [Digest] of the secret in a header, so that the secret reaches no store, log or hook.
// For Authorization and Proxy-Authorization it drops the scheme: "Bearer x", "bearer  x" and "x" are one caller.
//
// Until auth has checked it, a key is whatever the caller made up. Put an IP rule in front of auth.
func APIKey(header string) Func {
	header = textproto.CanonicalMIMEHeaderKey(mustName("APIKey", header))
	secret := strings.TrimSpace
	if header == "Authorization" || header == "Proxy-Authorization" {
		secret = credential
	}
	return (&derived{
		fromRequest: func(r Request) string { return Digest(secret(r.firstLine(header))) },
		fromID: func(id string) string {
			if id = strings.TrimSpace(id); isDigest(id) {
				return id
			}
			return Digest(secret(id))
		},
	}).key
}

// Digest returns "sha256:" and the first 128 bits of secret's SHA-256, in hex. An empty secret gives "", an
// unknown caller. It hides a random token, but not a password that can be guessed.
func Digest(secret string) string {
	if secret == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(secret))
	key := append(make([]byte, 0, digestLen), digestPrefix...)
	return string(hex.AppendEncode(key, sum[:digestBytes]))
}

func isDigest(s string) bool {
	digits, ok := strings.CutPrefix(s, digestPrefix)
	return ok && len(s) == digestLen && strings.Trim(digits, "0123456789abcdef") == ""
}

// credential returns an Authorization value without its scheme.
func credential(value string) string {
	value = strings.TrimSpace(value)
	i := strings.IndexAny(value, " \t")
	if i < 0 {
		// Clients that have no token send the bare scheme, and must not all share its counter.
		for _, scheme := range [...]string{"Bearer", "Basic", "Token", "ApiKey", "Api-Key"} {
			if strings.EqualFold(value, scheme) {
				return ""
			}
		}
		return value
	}
	scheme, token := value[:i], strings.TrimSpace(value[i:])
	if strings.EqualFold(scheme, "Basic") {
		// Decoders ignore the spare bits before base64's padding, so one password has up to 16 spellings.
		if decoded, err := base64.StdEncoding.DecodeString(token); err == nil {
			return base64.StdEncoding.EncodeToString(decoded)
		}
	}
	return token
}
