#!/usr/bin/env bash
# Runs bench/ on a Redis of its own. Arguments go to that program.
source "$(dirname "$0")/lib.sh"

need_wrk() {
	if have wrk; then
		return
	elif can_apt; then
		apt_install wrk
	elif have brew; then
		brew_install wrk
	else
		die "install wrk: apt and brew are both out of reach."
	fi
}

# Only a run of every scenario and contender redraws the chart. A later -chart wins.
chart=docs/bench.svg
for arg; do
	[[ ! $arg =~ ^--?(run|only)(=|$) ]] || chart=
done

need_server
need_wrk
# Built apart and run from here, so that paths in flags start at the checkout's root.
dir=$(mktemp -d)
trap 'rm -r "$dir"' EXIT
go -C bench build -o "$dir/bench" .
"$dir/bench" -chart "$chart" "$@"
