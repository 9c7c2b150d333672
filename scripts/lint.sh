#!/usr/bin/env bash
# Builds, vets and lints every module. Arguments go to golangci-lint run.
source "$(dirname "$0")/lib.sh"

version=2.15.0
bin=$cache/golangci-lint-$version

linter=$(first_of golangci-lint) || true
if [[ -z $linter || $("$linter" --version) != *"version $version "* ]]; then
	linter=$bin/golangci-lint
	if [[ ! -x $linter ]]; then
		say "Installing golangci-lint $version with go install, in $bin."
		GOBIN=$bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
	fi
fi

# Without -o, a module with one main package would be left with its binary.
in_each_module go build -o /dev/null ./...
in_each_module go vet -tags soak ./...
in_each_module "$linter" run --config "$PWD/.golangci.yml" "$@"
