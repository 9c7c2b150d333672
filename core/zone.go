package core

import (
	"sync"
	"sync/atomic"
	"time"
)

// maxZones is several times the zones that exist. It bounds the memory if callers name fixed zones of their own.
const maxZones = 4096

var (
	zones     sync.Map // from zoneID to *time.Location
	zoneCount atomic.Int64
)

// zoneID tells zones apart. A program can give a zone any name, so that alone is not enough.
type zoneID struct {
	name    string
	offsets [2]int
	fixed   bool
}

// sharedZone returns one pointer for every load of a zone, so that limits in it are equal. UTC is nil.
func sharedZone(zone *time.Location) *time.Location {
	if zone == time.UTC {
		return nil
	}
	const july2005 = 1_120_176_000
	id := zoneID{name: zone.String(), fixed: isFixed(zone)}
	_, id.offsets[0] = time.Unix(0, 0).In(zone).Zone()
	_, id.offsets[1] = time.Unix(july2005, 0).In(zone).Zone()
	if known, ok := zones.Load(id); ok {
		return known.(*time.Location)
	}
	if zoneCount.Add(1) > maxZones {
		return zone
	}
	known, _ := zones.LoadOrStore(id, zone)
	return known.(*time.Location)
}

func isFixed(zone *time.Location) bool {
	start, end := time.Unix(0, 0).In(zone).ZoneBounds()
	return start.IsZero() && end.IsZero()
}
