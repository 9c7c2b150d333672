package prommetrics_test

import (
	"log"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/headgate/headgate/contrib/prommetrics"
	"github.com/headgate/headgate/core"
)

func ExampleNew() {
	m, err := prommetrics.New(prometheus.DefaultRegisterer)
	if err != nil {
		log.Fatal(err)
	}
	limiter, err := core.New(core.Config{Hooks: []core.Hooks{m}})
	if err != nil {
		log.Fatal(err)
	}
	defer limiter.Close()

	http.Handle("/metrics", promhttp.Handler())
	log.Print(http.ListenAndServe("localhost:2112", nil))
}
