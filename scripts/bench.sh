#!/usr/bin/env bash
# Runs bench/ on a Redis of its own. Arguments go to that program.
source "$(dirname "$0")/lib.sh"

need_server
# Built apart and run from here, so that paths in flags start at the checkout's root.
dir=$(mktemp -d)
trap 'rm -r "$dir"' EXIT
go -C bench build -o "$dir/bench" .
"$dir/bench" "$@"
