package keyfunc

import "strings"

// fallbackMark starts the key of an unknown caller. It is doubled on a known caller's key that starts with it.
const fallbackMark = "~"

// StoredKey returns the counter's key for a caller whom a [Func] knows as key. It is never a [FallbackKey].
func StoredKey(key string) string {
	if strings.HasPrefix(key, fallbackMark) {
		return fallbackMark + key
	}
	return key
}

// FallbackKey returns the counter's key for the unknown callers whose key under [IP] is ipKey.
func FallbackKey(ipKey string) string { return fallbackMark + ipKey }

// CallerKey undoes [StoredKey]. For a [FallbackKey] it returns "", an unknown caller.
func CallerKey(storedKey string) string {
	key, marked := strings.CutPrefix(storedKey, fallbackMark)
	if marked && !strings.HasPrefix(key, fallbackMark) {
		return ""
	}
	return key
}
