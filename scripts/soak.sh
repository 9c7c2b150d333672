#!/usr/bin/env bash
# Runs the soak. Arguments go to the test: -seed and -soak.
source "$(dirname "$0")/lib.sh"

need_server
go test -tags soak -count=1 -v -run Soak ./core -args "$@"
