#!/usr/bin/env bash
# Installs the working tree as a user would: from a clone, from a git URL and from module zips.
source "$(dirname "$0")/lib.sh"

have git || die "git is needed."
checkout=$PWD
module=$(GOWORK=off go list -m)
contribs=(contrib/*)

# Users' builds ignore contrib's replace, so the root gets the tag that contrib requires.
version=$(awk -v m="$module" '$1 == m { print $2 }' contrib/*/go.mod | sort -u)
[[ $version == v* && $version != *$'\n'* ]] || die "contrib's modules must require one version of the root, not: $version"

# The minimums that the README promises. They are not read from go.mod, so that raising one there fails this test.
minimums=(
	github.com/gin-gonic/gin@v1.10.0
	github.com/go-chi/chi/v5@v5.0.12
	github.com/gofiber/fiber/v2@v2.52.7
	github.com/labstack/echo/v4@v4.15.1
	github.com/redis/go-redis/v9@v9.20.0
)

# The same for each module under contrib, after its folder's name.
contrib_minimums=(
	connectmw:connectrpc.com/connect@v1.19.2
	echo5mw:github.com/labstack/echo/v5@v5.3.0
	fiber3mw:github.com/gofiber/fiber/v3@v3.7.0
	grpcmw:google.golang.org/grpc@v1.70.0
	otelmetrics:go.opentelemetry.io/otel@v1.44.0
	prommetrics:github.com/prometheus/client_golang@v1.21.1
)

# All else that Headgate adds to a service's module graph. Each is a minimum too, for a service that uses it.
additions=(
	github.com/kr/text@v0.2.0
	github.com/spf13/pflag@v1.0.5
	go.uber.org/goleak@v1.3.0
	go.yaml.in/yaml/v4@v4.0.0
)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The made-up release goes to a module cache of its own. The real one is only read, as a proxy.
usual=file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)
unsummed=$module,$(go env GONOSUMDB)
unproxied=$(go env GONOPROXY)
# With -trimpath, the build cache still serves although the folder is new each time.
flags="$(go env GOFLAGS) -modcacherw -trimpath -buildvcs=false"
export GOMODCACHE=$work/mod GOPROXY=$usual GONOSUMDB=$unsummed GOFLAGS=$flags GOWORK=off GOBIN=$work/bin

# Git reaches only local repositories, and none of the user's hooks, signing or rewrites.
unset GIT_DIR GIT_INDEX_FILE GIT_WORK_TREE
export GIT_CONFIG_GLOBAL=$work/gitconfig GIT_CONFIG_NOSYSTEM=1 GIT_ALLOW_PROTOCOL=file

origin() { git --git-dir="$work/origin.git" --work-tree="$checkout" "$@"; }

# release commits the working tree to a repository of its own, and tags every module.
release() {
	local dir
	git config --global user.name test
	git config --global user.email test@example.invalid
	git config --global init.defaultBranch main
	git config --global "url.file://$work/origin.git.insteadOf" "https://$module"
	git init --quiet --bare "$work/origin.git"
	origin add .
	origin commit --quiet -m Release
	origin tag "$version"
	for dir in "${contribs[@]}"; do origin tag "$dir/$version"; done
}

first_go_block() {
	awk '/^```go$/ { on = 1; next } on && /^```/ { exit } on' "$checkout/$1"
}

# program prints the README's program for ".", and a contrib module's example as a program.
program() {
	if [[ $1 == . ]]; then
		first_go_block README.md
	else
		sed -e 's/^package .*/package main/' -e 's/^func Example[A-Za-z]*()/func main()/' "$checkout/$1/example_test.go"
	fi
}

# build_programs builds each program in an empty module. $1 adds the module in a given folder of ours to it.
build_programs() {
	local dir
	for dir in . "${contribs[@]}"; do
		cd "$(mktemp -d "$work/app.XXXXXX")"
		program "$dir" >main.go
		quietly go mod init app
		quietly "$1" "$dir"
		quietly go mod tidy
		quietly go build -o app .
		rm app
	done
	cd "$work"
}

# Without -require, go mod tidy would take the latest of every import, and not the versions that we test.
by_replace() {
	go mod edit -require "$module@v0.0.0" -replace "$module=$work/clone"
	[[ $1 == . ]] || go mod edit -require "$module/$1@v0.0.0" -replace "$module/$1=$work/clone/$1"
}

by_version() {
	local path=$module/$1
	go get "${path%/.}@$version"
}

# Each program fetches the zips anew. With the root cached and any GONOPROXY, go get would not look for contrib's.
by_zip() {
	rm -rf "${GOMODCACHE:?}/$module" "${GOMODCACHE:?}/$module@$version" "$GOMODCACHE/cache/download/$module"
	by_version "$1"
}

# run_command runs the command that go install makes of its arguments.
run_command() {
	quietly go install "$@"
	quietly "$GOBIN/headgate" check "$checkout/examples/rulesfile/limits.yaml"
	rm "$GOBIN/headgate"
}

# test_adapter runs the conformance suite on the adapter in the docs, in a module that is not ours.
test_adapter() {
	cd "$(mktemp -d "$work/adapter.XXXXXX")"
	first_go_block docs/adapters.md >adapter.go
	cp "$checkout/adapter/adaptertest/testdata/tinymw_test.go" .
	quietly go mod init adapter
	quietly by_replace .
	quietly go mod tidy
	quietly go test -v -run 'TestAdapter/memory' .
	grep -q -e '--- PASS: TestAdapter/memory/' "$work/log" || die "the conformance suite ran no test on the adapter in the docs."
	cd "$work"
}

# linked_modules prints the modules, other than ours, whose code is in the current folder's program.
linked_modules() {
	go list -deps -f '{{with .Module}}{{.Path}}{{end}}' . | grep -vxF "$module" | sort -u
}

# test_old_service adds nethttp to a service on the minimums, which must keep its versions and link nothing more.
# Its module graph may gain only the additions.
test_old_service() {
	local minimum upgraded added
	cd "$(mktemp -d "$work/service.XXXXXX")"
	quietly go mod init service
	echo 'package main' >main.go
	for minimum in "${minimums[@]}"; do
		go mod edit -require "$minimum"
		echo "import _ \"${minimum%@*}\"" >>main.go
	done
	quietly go mod tidy
	go list -m all >versions.before
	linked_modules >linked.before

	echo "import _ \"$module/nethttp\"" >>main.go
	quietly by_replace .
	quietly go mod tidy
	go list -m all >versions.after
	linked_modules >linked.after

	upgraded=$(awk 'NR == FNR { old[$1] = $2; next } $1 in old && old[$1] != $2 { print $1, old[$1], "->", $2 }' \
		versions.before versions.after)
	[[ -z $upgraded ]] || die "adding Headgate upgrades a service's modules:"$'\n'"$upgraded"
	printf '%s\n' "$module@v0.0.0" "${additions[@]}" >allowed
	added=$(awk 'FILENAME != "versions.after" { known[$1]; next } !($1 in known || ($1 "@" $2) in known) { print $1, $2 }' \
		allowed versions.before versions.after)
	[[ -z $added ]] || die "adding Headgate brings more into a service's module graph:"$'\n'"$added"
	diff linked.before linked.after >&2 || die "adding Headgate links other modules into a service."
	cd "$work"
}

# test_contrib_minimums sees that no module under contrib needs more than the README promises.
test_contrib_minimums() {
	local entry dir minimum needed
	for entry in "${contrib_minimums[@]}"; do
		dir=contrib/${entry%%:*} minimum=${entry#*:}
		needed=$(go -C "$work/clone/$dir" list -m -f '{{.Path}}@{{.Version}}' "${minimum%@*}")
		[[ $needed == "$minimum" ]] || die "$dir needs $needed, and the README promises $minimum."
	done
}

quietly() {
	"$@" >"$work/log" 2>&1 && return
	cat "$work/log" >&2
	die "failed: $*"
}

release

say "From a clone."
git clone --quiet "$work/origin.git" "$work/clone"
test_old_service
test_contrib_minimums
build_programs by_replace
test_adapter
(cd clone && run_command ./cmd/headgate)

say "From a git URL, as $version."
export GONOPROXY=$module,$unproxied
build_programs by_version
run_command "$module/cmd/headgate@latest"

# The go command has just zipped each module, and laid the zips out as a proxy does.
say "From module zips."
mkdir -p "$(dirname "proxy/$module")"
mv "$GOMODCACHE/cache/download/$module" "proxy/$module"
rm -rf "$GOMODCACHE/cache/vcs" origin.git
export GOPROXY=file://$work/proxy,$usual GONOPROXY=$unproxied
build_programs by_zip
run_command "$module/cmd/headgate@latest"

say "Installed in all three ways."
