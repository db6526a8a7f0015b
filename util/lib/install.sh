# SPDX-License-Identifier: BSD-2-Clause
# Fetch what the build and the tests need. Whatever is not a system package goes in $cache.
# shellcheck shell=bash

cache=${XDG_CACHE_HOME:-$HOME/.cache}/comp

have() {
	command -v "$1" >/dev/null
}

as_root() {
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Refreshes apt's lists once a run.
apt_update() {
	[ -z "${COMP_APT_UPDATED:-}" ] || return 0
	as_root apt-get -qq update && export COMP_APT_UPDATED=1
}

# apt_install PACKAGE...: touches neither the network nor sudo if all are there.
apt_install() {
	local package missing=()

	if ! have dpkg-query; then
		echo "This system has no apt; assuming that it has the equivalent of: $*" >&2
		return 0
	fi
	for package; do
		dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
			missing+=("$package")
	done
	[ ${#missing[@]} -gt 0 ] || return 0
	echo "Installing ${missing[*]}" >&2
	apt_update && as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -y \
		-o DPkg::Lock::Timeout=300 --no-install-recommends install "${missing[@]}" >/dev/null
}

# apt_download PACKAGE: its .deb, into the current folder. Stale lists name files that are gone.
apt_download() {
	local apt=(apt-get -qq -o "APT::Sandbox::User=$(id -un)" download "$1")

	"${apt[@]}" 2>/dev/null || { apt_update && "${apt[@]}"; }
}

# cached NAME COMMAND...: fill $cache/NAME by running COMMAND in it, unless that has been done.
# The log is shown only on failure, and a failed or interrupted attempt starts afresh next time.
cached() {
	local dir=$cache/$1
	shift

	mkdir -p "$cache"
	(
		flock 9
		[ ! -e "$dir.done" ] || exit 0
		echo "Preparing $dir" >&2
		rm -rf "$dir" && mkdir "$dir" && cd "$dir" || exit
		if ! "$@" >"$dir.log" 2>&1 9>&-; then
			tail -n 20 "$dir.log" >&2
			exit 1
		fi
		touch "$dir.done"
	) 9>"$dir.lock"
}

# conda_env NAME SPEC...: a conda-forge environment in $cache/NAME/env.
conda_env() {
	cached "$1" micromamba create -q -y -p "$cache/$1/env" --override-channels -c conda-forge "${@:2}"
}

# conda_mpi openmpi5|mpich: that MPI with libfabric 2.6, in $cache/NAME/env.
conda_mpi() {
	conda_env "$1" "${1%5}=5.0" libfabric=2.6
}

# Prints the mirror from which this machine takes Debian's main archive; fails if it takes none.
debian_mirror() {
	# shellcheck disable=SC2016 # apt expands the format.
	apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Component: main' 2>/dev/null |
		head -n 1 | grep .
}

# debian_source RELEASE PACKAGE: unpack the upstream tarball of a Debian source package, without
# Debian's patches, in the current folder. The system's apt sources and lists are left alone.
debian_source() {
	local keyring=/usr/share/keyrings/debian-archive-keyring.gpg mirror
	local apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/apt/sources.list"
		-o "Dir::Etc::SourceParts=$PWD/apt/none" -o "Dir::State::Lists=$PWD/apt/lists"
		-o "Dir::Cache=$PWD/apt" -o "APT::Sandbox::User=$(id -un)")

	mirror=$(debian_mirror) &&
		mkdir -p apt/lists/partial apt/none &&
		echo "deb-src [signed-by=$keyring] $mirror $1 main" >apt/sources.list &&
		"${apt[@]}" update &&
		(cd apt && "${apt[@]}" source --download-only --tar-only "$2") &&
		tar -xf apt/"$2"_*.orig.tar.*z* --strip-components=1 &&
		rm -rf apt
}
