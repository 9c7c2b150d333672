package httpkit

import (
	"net/http"
	"strings"

	"github.com/headgate/headgate/gate"
)

// setHeaders applies the verdict's headers. It keeps their values in room, as far as they fit.
func setHeaders(header http.Header, v *gate.Verdict, room []string) {
	for name, value := range v.Headers() {
		if value == "" {
			delete(header, name)
			continue
		}
		room = append(room, value)
		n := len(room)
		header[name] = room[n-1 : n : n] // capped, so that a handler's Header.Add cannot overwrite the next
	}
}

// restoreHeaders undoes what a handler has done to the verdict's headers. Mostly that is nothing, and it only reads.
func restoreHeaders(header http.Header, v *gate.Verdict) {
	ours, changed := 0, false
	for name, value := range v.Headers() {
		lines := header[name]
		if value == "" {
			changed = changed || lines != nil
			continue
		}
		ours++
		changed = changed || len(lines) != 1 || lines[0] != value
	}
	if changed {
		setHeaders(header, v, nil)
	}
	if ours > 0 && len(header) > ours {
		dropOtherSpellings(header, v)
	}
}

// dropOtherSpellings is for a handler that assigns to the map, which is how to send a name such as X-RateLimit-Limit.
func dropOtherSpellings(header http.Header, v *gate.Verdict) {
	for key := range header {
		for name := range v.Headers() {
			if len(key) == len(name) && key != name && strings.EqualFold(key, name) {
				delete(header, key)
			}
		}
	}
}
