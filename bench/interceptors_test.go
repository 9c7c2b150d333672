package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnInterceptorAndItsRivalEachHaveTheirOwnBaseline(t *testing.T) {
	taking := func(ns float64, r role, protocol string) row {
		return row{contender{role: r, protocol: protocol}, sample{rate: 1e9 / ns}}
	}
	r := result{interceptorScenario(), []row{taking(500, baseline, ""), taking(1000, rival, ""), taking(10, baseline, "grpc")}}
	assert.Equal(t, met, r.verdict(taking(500, judged, "grpc")))
	assert.Equal(t, missed, r.verdict(taking(520, judged, "grpc")))
	assert.Equal(t, "+510 ns", r.overhead(taking(520, judged, "grpc")))
	assert.Equal(t, unjudged, r.verdict(taking(500, judged, "connect")))
}
