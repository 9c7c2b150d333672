package httpkit

import (
	"net/http"
	"slices"
	"strings"

	"github.com/headgate/headgate/gate"
)

// setHeaders applies the verdict's headers.
func setHeaders(header http.Header, v *gate.Verdict) {
	names, values := v.Headers()
	for i, name := range names {
		if values[i] == "" {
			delete(header, name)
		} else {
			header[name] = values[i : i+1 : i+1] // capped, so that a handler's Header.Add cannot overwrite the next
		}
	}
}

// restoreHeaders undoes what a handler has done to the verdict's headers. Mostly that is nothing, and it only reads.
// It goes through all names, since a handler that assigns to the map can spell one as X-RateLimit-Limit.
func restoreHeaders(header http.Header, v *gate.Verdict) {
	names, values := v.Headers()
	intact := 0
	for key, lines := range header {
		if i := slices.Index(names, key); i >= 0 && len(lines) == 1 && lines[0] == values[i] {
			intact++
		} else if slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, key) }) {
			delete(header, key)
		}
	}
	if intact < len(names) {
		setHeaders(header, v)
	}
}
