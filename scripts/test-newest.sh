#!/usr/bin/env bash
# Runs the adapters' tests on the newest versions, where go.mod names the oldest. Arguments go to go test.
source "$(dirname "$0")/lib.sh"

# These are pinned, so that somebody else's release cannot break CI.
newest=(
	connectrpc.com/connect@v1.21.1
	github.com/gin-gonic/gin@v1.12.0
	github.com/go-chi/chi/v5@v5.5.0
	github.com/gofiber/fiber/v2@v2.52.16
	github.com/labstack/echo/v4@v4.16.6
	github.com/labstack/echo/v5@v5.4.7
	github.com/prometheus/client_golang@v1.25.0
	github.com/redis/go-redis/v9@v9.24.0
	go.opentelemetry.io/otel/sdk/metric@v1.48.0
	google.golang.org/grpc@v1.85.0
)

# A mistyped pin would leave its module at the oldest version, and the tests would pass.
for pin in "${newest[@]}"; do
	grep -qF "${pin%@*} v" go.mod contrib/*/go.mod || die "no go.mod requires ${pin%@*}."
done

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# test_module runs go test in the folder $1, on a copy of its go.mod with the newest of what it requires.
test_module() {
	local dir=$1 pin pins=()
	shift
	for pin in "${newest[@]}"; do
		if grep -qF "${pin%@*} v" "$dir/go.mod"; then pins+=("$pin"); fi
	done
	say "$dir: ${pins[*]}"
	cp "$dir/go.mod" "$dir/go.sum" "$work"
	go -C "$dir" mod edit -modfile "$work/go.mod" "${pins[@]/#/-require=}"
	go -C "$dir" test -modfile "$work/go.mod" -mod=mod -count=1 "$@"
}

need_server
export GOWORK=off
test_module . . ./nethttp ./ginmw ./echomw ./fibermw "$@"
for dir in contrib/*; do test_module "$dir" ./... "$@"; done
