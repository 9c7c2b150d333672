package metrickit

import (
	"io"
	"maps"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/headgate/headgate/core"
)

func allowed(name string) *core.Event {
	d := core.Decision{Allowed: true, Name: name}
	return &core.Event{Decision: d, Results: []core.Decision{d}}
}

func TestRacingForNamesLosesNoCountAndKeepsTheCap(t *testing.T) {
	var d Decisions
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for i := range maxNames + 50 {
				d.Add(allowed(strconv.Itoa(i)))
			}
		})
	}
	wg.Wait()
	all := maps.Collect(d.All())
	assert.Len(t, all, (maxNames+1)*13)
	assert.Less(t, len(all), 2000, "OpenTelemetry's SDK would fold the rest into one series")
	assert.EqualValues(t, 8*50, all[Series{otherName, "allowed", false}])
	for i := range maxNames {
		assert.EqualValues(t, 8, all[Series{strconv.Itoa(i), "allowed", false}])
	}
}

func TestABreakerIsRightInAnyOrder(t *testing.T) {
	var b Breakers
	b.Health("late", nil)
	b.Health("late", io.EOF)
	b.Health("shared", io.EOF)
	b.Health("shared", io.EOF)
	b.Health("shared", nil)
	nodes, open := b.Read()
	assert.Equal(t, map[string]int{"late": 0, "shared": 1}, nodes)
	assert.Equal(t, 1, open)
}

func TestNodesPastTheCapStillShowAnOutage(t *testing.T) {
	var b Breakers
	for i := range 2 * maxNames {
		b.Health(strconv.Itoa(i), io.EOF)
		b.Health(strconv.Itoa(i), nil)
	}
	b.Health("new", io.EOF)
	nodes, open := b.Read()
	assert.Len(t, nodes, maxNames+1)
	assert.Equal(t, 1, nodes[otherName])
	assert.Equal(t, 1, open)
}
