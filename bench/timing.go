package main

import "time"

// A timing is the length of one measurement, and of the calls before it that are not timed.
type timing struct{ warmUp, run time.Duration }

// steady is long enough to hold the end of a slice, and ten of a remembered refusal.
var steady = timing{warmUp: 300 * time.Millisecond, run: time.Second}

// untilDone is the run of a load that ends with its keys. Only one that is stuck takes this long.
const untilDone = time.Minute

// A fleet makes few calls, so it runs this many times longer than other
// scenarios. Redis's CPU figure needs about a second to be stable.
const fleetStretch = 3

func (s scenario) hasFixedLength() bool { return s.timing != timing{} }

// timingFor returns the scenario's timing under a -time of d.
func (s scenario) timingFor(d time.Duration) timing {
	switch {
	case s.hasFixedLength():
		return s.timing
	case s.driver == overHTTP: // Creating the keys has warmed it.
		return timing{run: d}
	case s.driver == asFleet:
		d *= fleetStretch
	case s.driver == inBulk:
		d /= 3 // That is still some hundred thousand calls.
	}
	return timing{warmUp: d / 5, run: d}
}

// rounds returns how often the scenario is measured under a -rounds of n.
func (s scenario) rounds(n int) int {
	if s.hasFixedLength() {
		return fewerRounds(n)
	}
	return n
}

// fewerRounds is for the scenarios of a fixed length, whose runs are long.
func fewerRounds(n int) int { return (n + 1) / 2 }
