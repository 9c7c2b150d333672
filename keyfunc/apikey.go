package keyfunc

import (
	"encoding/base64"
	"errors"
	"net/textproto"
	"strings"

	"github.com/headgate/headgate/internal/digest"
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
	parse := func(id string) (string, error) {
		key, err := digest.Parse(strings.TrimSpace(id))
		if errors.Is(err, digest.ErrAbsent) {
			return asWritten(Digest(secret(id)))
		}
		return key, err
	}
	return func(r Request) string {
		if p, ok := r.source.(*probe); ok {
			return p.report(spelling{parse: parse, secret: true})
		}
		return Digest(secret(r.firstLine(header)))
	}
}

// Digest returns "sha256:" and the first 128 bits of secret's SHA-256, in hex. An empty secret gives "", an
// unknown caller. It hides a random token, but not a password that can be guessed.
func Digest(secret string) string {
	if secret == "" {
		return ""
	}
	return digest.Of(secret)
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
