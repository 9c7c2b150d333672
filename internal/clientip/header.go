package clientip

import "strings"

// A caller can make a header as long as the server allows, so the work spent on one is bounded.
const (
	maxHops   = 32
	maxHopLen = 2048
)

// A format says how a forwarding header is read.
type format struct {
	// chain is set if each proxy appends to the header. Otherwise only the last value counts.
	chain bool
	// quoted is set if a comma can stand inside a quoted string.
	quoted bool
	parse  func(hop string) (Address, bool)
}

func formatOf(header string) format {
	switch header = strings.ToLower(header); header {
	case "forwarded":
		return format{chain: true, quoted: true, parse: parseForwarded}
	case "cloudfront-viewer-address":
		return format{parse: parseCloudFront}
	default:
		return format{chain: strings.HasSuffix(header, "forwarded-for"), parse: Parse}
	}
}

// cutLast splits s at its last separator. It reads from the right, the part that trusted proxies wrote, so
// that a quote left open by the caller cannot swallow it. An item that is too long comes back empty.
func cutLast(s string, separator byte, quoted bool) (before, item string, found bool) {
	inQuotes := false
	for i := len(s) - 1; i >= 0; i-- {
		switch {
		case len(s)-i > maxHopLen:
			return "", "", false
		case s[i] == separator && !inQuotes:
			return s[:i], trimSpace(s[i+1:]), true
		case s[i] == '"' && quoted:
			// An opening quote follows "=", so one that follows a backslash is part of the string.
			inQuotes = !inQuotes || i > 0 && s[i-1] == '\\'
		}
	}
	if inQuotes {
		return "", "", false
	}
	return "", trimSpace(s), false
}

func trimSpace(s string) string { return strings.Trim(s, " \t") }

// parseForwarded reads the one "for" parameter of an RFC 7239 element.
func parseForwarded(element string) (Address, bool) {
	var node string
	nodes := 0
	for more := true; more; {
		var pair string
		element, pair, more = cutLast(element, ';', true)
		if name, value, _ := strings.Cut(pair, "="); strings.EqualFold(name, "for") {
			node = value
			nodes++
		}
	}
	if nodes != 1 {
		return Address{}, false
	}
	if n := len(node); n >= 2 && node[0] == '"' && node[n-1] == '"' {
		node = node[1 : n-1]
	}
	return Parse(node)
}

// parseCloudFront reads an address that always ends in a port, even as IPv6 without brackets.
func parseCloudFront(s string) (Address, bool) {
	i := strings.LastIndexByte(s, ':')
	if i < 0 || !isPort(s[i:]) {
		return Address{}, false
	}
	return Parse(s[:i])
}
