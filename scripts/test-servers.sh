#!/usr/bin/env bash
# Runs the tests of core/ and cmd/ on each supported server. Arguments go to go test.
source "$(dirname "$0")/lib.sh"

servers=(redis-server=6.2 redis-server=7.0 redis-server=8.8 valkey-server=9.1)

# server_path prints the system's server if it has that version, else conda-forge's.
server_path() {
	if have "$1" && [[ $("$1" --version) == *" v=$2."* ]]; then
		command -v "$1"
	else
		conda_server "$1" "$2"
	fi
}

# Kvrocks is tested for what it counts and stores. The other tests need Redis's
# own settings, ACLs, Sentinel or Cluster, or are about the client.
kvrocks_version=2.14
kvrocks_files=(core/{counting,property,format,quota,reservation}_test.go)

# test_kvrocks puts its own -run last, so that an argument cannot widen the choice.
test_kvrocks() {
	local names
	HEADGATE_TEST_SERVER=$(conda_server kvrocks "$kvrocks_version") || return
	need_server
	names=$(sed -n 's/^func \(Test[A-Za-z0-9_]*\)(.*/\1/p' "${kvrocks_files[@]}" | paste -s -d '|' -) || return
	go test -race -count=1 ./core "$@" -run "^($names)\$|^TestEveryTopology\$/^standalone\$"
}

need_race
want_nutcracker
failed=
for server in "${servers[@]}"; do
	if ! HEADGATE_TEST_SERVER=$(server_path "${server%=*}" "${server#*=}"); then
		failed+=" $server (not installed)"
		continue
	fi
	need_server
	go test -race -count=1 ./core/... ./cmd/... "$@" || failed+=" $server"
done
test_kvrocks "$@" || failed+=" kvrocks=$kvrocks_version"
[[ -z $failed ]] || die "failed on$failed"
say "Passed on ${servers[*]} kvrocks=$kvrocks_version."
