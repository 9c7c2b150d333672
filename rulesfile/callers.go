package rulesfile

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/headgate/headgate/core"
	"github.com/headgate/headgate/internal/clientip"
)

// A table finds a plan or a caller's key, and remembers the file's order for descriptions.
type table struct {
	entries map[string]entry
	order   []string
}

type entry struct {
	limit *core.Limit // shared between entries with the same text; nil in a list of callers
	line  int
}

func (t *table) add(name string, line int, limit *core.Limit) {
	if t.entries == nil {
		t.entries = map[string]entry{}
	}
	if !t.has(name) {
		t.entries[name] = entry{limit, line}
		t.order = append(t.order, name)
	}
}

// alias makes name find the entry of another, unless it is "" or has one. It may be a secret, so it is never described.
func (t *table) alias(name, of string) {
	if name != "" && !t.has(name) {
		t.entries[name] = t.entries[of]
	}
}

func (t *table) has(name string) bool {
	_, ok := t.entries[name]
	return ok
}

// callers is an allow or a deny list. An address takes one look-up for each prefix length in use.
type callers struct {
	keys     table
	ranges   map[netip.Prefix]bool
	order    []netip.Prefix
	lengths4 []int
	lengths6 []int
}

func (c *callers) lengths(ip netip.Addr) *[]int {
	if ip.Is4() {
		return &c.lengths4
	}
	return &c.lengths6
}

func (c *callers) addRange(prefix netip.Prefix) {
	if c.ranges == nil {
		c.ranges = map[netip.Prefix]bool{}
	}
	if !c.ranges[prefix] {
		c.ranges[prefix] = true
		c.order = append(c.order, prefix)
	}
	if lengths := c.lengths(prefix.Addr()); !slices.Contains(*lengths, prefix.Bits()) {
		*lengths = append(*lengths, prefix.Bits())
	}
}

// has reports whether the list names the key or the address. An empty key and an invalid address are in none.
func (c *callers) has(key string, ip netip.Addr) bool {
	if c.keys.has(key) {
		return true
	}
	for _, bits := range *c.lengths(ip) {
		if prefix, _ := ip.Prefix(bits); c.ranges[prefix] {
			return true
		}
	}
	return false
}

// listedRange reads an entry of ips. One such as 192.0.2.1/8 could mean an address or a range, so it is refused.
func listedRange(text string) (netip.Prefix, error) {
	prefix, err := clientip.ParseClients(text)
	if err == nil && prefix != prefix.Masked() {
		err = fmt.Errorf("%s has bits set past its length: write %s for the range, or %s for the address", prefix, prefix.Masked(), prefix.Addr())
	}
	return prefix, err
}
