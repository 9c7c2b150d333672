// Bench measures Headgate beside other limiters, on a Redis that it starts,
// and prints one table. Run it with make bench.
//
// Contenders take turns within each round, so that a noisy moment does not
// fall on one of them alone. Each figure is the median of the rounds.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"
)

type options struct {
	run, only       regexp.Regexp
	rounds          int
	duration        time.Duration
	all             bool
	markdown, chart string
	cpuProfile      string
}

func main() {
	log.SetFlags(0)
	var o options
	anything := regexp.MustCompile("")
	flag.TextVar(&o.run, "run", anything, "run the scenarios that match this `regexp`")
	flag.TextVar(&o.only, "only", anything, "run the contenders that match this `regexp`")
	flag.IntVar(&o.rounds, "rounds", 5, "measurements of each contender; half as many, rounded up, in scenarios of a fixed length")
	flag.DurationVar(&o.duration, "time", 350*time.Millisecond, "length of one measurement; a third of it in bulk, three times it in a fleet, and whole seconds under wrk; floods and Prefetch have a fixed length")
	flag.BoolVar(&o.all, "all", false, "add the optional scenarios: variants of the others, and a sweep without targets")
	flag.StringVar(&o.markdown, "markdown", "", "put the headline rows, and those that a rival wins, between "+startMarker+" and "+endMarker+" in this `file`")
	flag.StringVar(&o.chart, "chart", "", "draw the headline scenarios in this SVG `file`")
	flag.StringVar(&o.cpuProfile, "cpuprofile", "", "write a CPU profile to this `file`; narrow it with -run and -only")
	flag.Parse()
	if err := run(&o); err != nil {
		log.Fatal("bench: ", err)
	}
}

func run(o *options) (err error) {
	if o.rounds < 1 || o.duration <= 0 {
		return errors.New("-rounds and -time must be above zero")
	}
	if o.markdown != "" { // Better to hear of a bad page before the run than after it.
		if _, _, err := splitPage(o.markdown); err != nil {
			return err
		}
	}
	scenarios := defaultScenarios()
	if o.all {
		scenarios = allScenarios()
	}
	chosen := choose(scenarios, &o.run, &o.only)
	if len(chosen) == 0 {
		return errors.New("-run and -only leave nothing to measure; some scenarios need -all")
	}
	if o.cpuProfile != "" {
		file, createErr := os.Create(o.cpuProfile)
		if createErr != nil {
			return createErr
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	var results []result
	for _, s := range chosen {
		log.Printf("measuring %s", s.name)
		rows, err := s.play(o.rounds, o.duration)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		results = append(results, result{s, rows})
	}
	return report(o, results)
}

func report(o *options, results []result) error {
	conditions := fmt.Sprintf("%s %s/%s, %d cores; median of %d x %v, or of %d longer runs for floods and Prefetch; degraded and failed decisions do not count",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), o.rounds, o.duration, fewerRounds(o.rounds))
	fmt.Printf("\n%s\n\n", conditions)
	err := writeTable(os.Stdout, results)
	if o.markdown != "" {
		err = errors.Join(err, updatePage(o.markdown, conditions, results))
	}
	if o.chart != "" {
		err = errors.Join(err, writeChart(o.chart, results))
	}
	return err
}

// choose returns the scenarios that match run, with the contenders that match only.
func choose(scenarios []scenario, run, only *regexp.Regexp) []scenario {
	var chosen []scenario
	for _, s := range scenarios {
		s.contenders = slices.DeleteFunc(slices.Clone(s.contenders), func(c contender) bool {
			return !only.MatchString(c.name)
		})
		if run.MatchString(s.name) && len(s.contenders) > 0 {
			chosen = append(chosen, s)
		}
	}
	return chosen
}
