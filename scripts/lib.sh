# shellcheck shell=bash
# Shared by the scripts, which source it. Keep to bash 3.2, the one in macOS.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Programs that we install for ourselves go here, outside any module.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/headgate

say() { echo "==> $*" >&2; }

die() {
	echo "error: $*" >&2
	exit 1
}

have() { command -v "$1" >/dev/null; }

# first_of prints the path of the first of its arguments that is a program.
first_of() {
	local name
	for name; do
		command -v "$name" && return
	done
	return 1
}

# in_each_module runs a command in every module, and fails at the end if any run did.
in_each_module() {
	local mod status=0
	for mod in $(find . -name go.mod -not -path '*/.*' -not -path '*/testdata/*' | sort); do
		say "$(dirname "$mod"): $*"
		(cd "$(dirname "$mod")" && "$@") || status=1
	done
	return $status
}

# can_apt is false where sudo would want a password that nobody is there to type.
can_apt() {
	have apt-get || return
	[[ $EUID == 0 ]] || { have sudo && { [[ -t 0 ]] || sudo -n true 2>/dev/null; }; }
}

apt_as_root() {
	local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
	[[ $EUID == 0 ]] || apt=(sudo "${apt[@]}")
	"${apt[@]}" "$@" >&2
}

# One broken source fails the update, and need not be the one that we use.
apt_update() { apt_as_root update || say "apt-get update failed; trying with the lists at hand."; }

apt_install() {
	say "Installing $* with apt."
	apt_update
	apt_as_root install -y --no-install-recommends "$@"
}

# apt_unpack copies the program $2 out of the package $1 into the cache. Unlike installing, that starts no service.
apt_unpack() {
	local dir status=0
	say "Unpacking $2 from the package $1, into $cache."
	dir=$(mktemp -d)
	(cd "$dir" && apt-get -qq download "$1" && dpkg-deb -x ./*.deb files &&
		mkdir -p "$cache" && mv files/usr/*bin/"$2" "$cache/$2") >&2 || status=1
	rm -r "$dir"
	return $status
}

brew_install() {
	say "Installing $* with brew."
	brew install "$@" >&2
}

# conda_server prints the path of a server, such as redis-server 6.2, from conda-forge.
conda_server() {
	local prefix=$cache/$1-$2
	if [[ ! -x $prefix/bin/$1 ]]; then
		have micromamba || die "micromamba is needed to install $1 $2."
		say "Installing $1 $2 from conda-forge with micromamba, in $prefix."
		micromamba create --yes --quiet --prefix "$prefix" --override-channels -c conda-forge "$1=$2" >&2 || return
	fi
	echo "$prefix/bin/$1"
}

# need_server sets HEADGATE_TEST_SERVER, which also forbids Redis tests to skip.
need_server() {
	local server=${HEADGATE_TEST_SERVER:-$(first_of redis-server valkey-server)}
	if [[ -z $server ]]; then
		say "Neither redis-server nor valkey-server is on PATH."
		if can_apt; then
			apt_install redis-server
			server=$(first_of redis-server)
		elif have brew; then
			brew_install redis
			server=$(first_of redis-server)
		elif have micromamba; then
			server=$(conda_server redis-server 8.8)
		else
			die "install Redis or Valkey, or set HEADGATE_TEST_SERVER: apt, brew and micromamba are all out of reach."
		fi
	fi
	export HEADGATE_TEST_SERVER=$server
	have "$server" || die "HEADGATE_TEST_SERVER is $server, which is not a program."
	say "Using $server: $("$server" --version)"
}

# want_nutcracker sets HEADGATE_TEST_NUTCRACKER where the package manager has it.
want_nutcracker() {
	[[ -z ${HEADGATE_TEST_NUTCRACKER:-} ]] || return 0
	local names=(nutcracker /usr/sbin/nutcracker) path
	if ! first_of "${names[@]}" >/dev/null; then
		if can_apt; then
			apt_install nutcracker || true
		elif have brew; then
			brew_install twemproxy || true
		fi
	fi
	if path=$(first_of "${names[@]}"); then
		export HEADGATE_TEST_NUTCRACKER=$path
	else
		say "No nutcracker (twemproxy) here: the tests behind a sharding proxy will be skipped."
	fi
}

# want_promtool sets HEADGATE_TEST_PROMTOOL where the package manager has it.
want_promtool() {
	[[ -z ${HEADGATE_TEST_PROMTOOL:-} ]] || return 0
	local names=(promtool "$cache/promtool") path package=prometheus
	if ! first_of "${names[@]}" >/dev/null; then
		if have apt-get; then
			! can_apt || apt_update
			# Newer releases have split it from the server.
			[[ $(apt-cache show promtool 2>/dev/null) != Package:* ]] || package=promtool
			apt_unpack "$package" promtool || true
		elif have brew; then
			brew_install prometheus || true
		fi
	fi
	if path=$(first_of "${names[@]}"); then
		export HEADGATE_TEST_PROMTOOL=$path
	else
		say "No promtool (Prometheus) here: the tests of the alerting rules will be skipped."
	fi
}

# want_http_proxy sets the variable $2 to the program $1, nginx or haproxy, where apt has it.
# Their packages would start a service, so only the libraries that they need are installed.
want_http_proxy() {
	[[ -z ${!2:-} ]] || return 0
	local names=("$1" "/usr/sbin/$1" "$cache/$1") path libraries
	if ! first_of "${names[@]}" >/dev/null && have apt-get; then
		! can_apt || apt_update
		apt_unpack "$1" "$1" || true
	fi
	if path=$(first_of "${names[@]}") && ! "$path" -v >/dev/null 2>&1 && can_apt; then
		libraries=$(apt-cache depends "$1" | awk '$1 == "Depends:" && $2 ~ /^lib/ { print $2 }')
		say "Installing the libraries of $1 with apt."
		apt_update
		# shellcheck disable=SC2086 # one argument for each library
		apt_as_root install -y --no-install-recommends --no-upgrade $libraries || true
	fi
	if [[ -n $path ]] && "$path" -v >/dev/null 2>&1; then
		export "$2=$path"
	else
		say "No $1 here: the test of its recipe will be skipped."
	fi
}

# need_race provides the C compiler that the race detector needs on Linux.
need_race() {
	[[ $(go env GOOS) == linux ]] || return 0
	if ! have "$(go env CC | cut -d ' ' -f 1)"; then
		can_apt || die "go test -race needs a C compiler: install gcc."
		apt_install gcc libc6-dev
	fi
	export CGO_ENABLED=1
}
