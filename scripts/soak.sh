#!/usr/bin/env bash
# Runs the soak, and the TestCalm tests at their full rates. Arguments go to the test: -seed and -soak.
source "$(dirname "$0")/lib.sh"

need_server
go test -tags soak -count=1 -v -timeout 30m -run '^Test(Soak|Calm)' ./core -args "$@"
