package keyfunc

import "strings"

// fallbackMark keeps two kinds of counter apart under one rule:
//
//	alice         a known caller, under the Func's own key
//	~192.0.2.1    the unknown callers at an address
//	~~192.0.2.1   a known caller whose key is "~192.0.2.1"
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
