#!/usr/bin/env bash
# Runs every module's tests with -race. Arguments go to go test.
source "$(dirname "$0")/lib.sh"

need_race
need_server
want_nutcracker
want_promtool
want_http_proxy nginx HEADGATE_TEST_NGINX
want_http_proxy haproxy HEADGATE_TEST_HAPROXY
# Go's test cache cannot tell that the server was upgraded.
in_each_module go test -race -count=1 ./... "$@"
