# ARGS goes to the command behind a target: make test ARGS='-run Exact'.

.PHONY: test test-newest test-servers test-install soak lint demo bench

# Every module, with -race, on real servers. Installs one if there is none.
test:
	@scripts/test.sh $(ARGS)

# The adapters' tests on the newest frameworks and go-redis. The go.mod files name the oldest.
test-newest:
	@scripts/test-newest.sh $(ARGS)

# The tests of core/ and cmd/ on each supported version of Redis and Valkey, and some on Kvrocks.
test-servers:
	@scripts/test-servers.sh $(ARGS)

# Builds programs outside the checkout, from a clone, a git URL and module zips.
test-install:
	@scripts/test-install.sh

# Stalls, slow links and floods at full rate, two minutes of random faults, then failovers. ARGS='-seed 7 -soak 30s'.
soak:
	@scripts/soak.sh $(ARGS)

# go build, go vet and golangci-lint in every module.
lint:
	@scripts/lint.sh $(ARGS)

# Sends a burst to an example server. Uses Redis if REDIS_URL is set.
demo:
	@go run ./examples/demo

# Headgate beside its rivals; redraws docs/bench.svg. ARGS=-all adds the sweep, and -h lists the flags.
bench:
	@scripts/bench.sh $(ARGS)
