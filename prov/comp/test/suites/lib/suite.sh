# SPDX-License-Identifier: BSD-2-Clause
# What every suite starts with. util/check runs the suites, and sets COMP_BUILD and COMP_SUITE.
# A suite that lacks something it may not install skips; one whose preparation fails has failed.
# shellcheck shell=bash disable=SC2034 # The suites use these variables.
set -euo pipefail

top=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../../../../..")
. "$top/util/lib/install.sh"
. "$top/util/lib/libfabric2.sh"
. "$top/util/lib/build.sh"
. "$top/util/lib/tally.sh"

build=${COMP_BUILD:?run the suites through util/check}
scope=$COMP_SUITE
logs=$build/logs/${scope//:/-}
bin=$top/prov/comp/test/beds
export FI_PROVIDER_PATH=$build/prov/comp/.libs
# Ranks that share a host would otherwise bypass the link and the codecs.
export FI_OFI_COMP_SHM=0

rm -rf "$logs"
mkdir -p "$logs"
cd "$logs"

skip_suite() {
	record SKIP "" "$1"
	exit 0
}

needs_micromamba() {
	have micromamba || skip_suite "needs micromamba, to install from conda-forge"
}

needs_debian() {
	debian_mirror >/dev/null || skip_suite "needs Debian's archive among apt's sources"
}

needs_namespaces() {
	"$bin/two-hosts" 1gbit true || skip_suite "needs root or user namespaces, with veth and tbf"
}

needs_rdma_vm() {
	[ "$(uname -m)" = x86_64 ] || skip_suite "the soft-RoCE guest needs an x86-64 host"
	needs_debian
	apt_install qemu-system-x86 ibverbs-providers
	[ "$cache/in-rdma-vm/default/initrd" -nt "$bin/in-rdma-vm" ] || apt_update
}

# To be preloaded where processes that poll may have to share a core.
make_yield_library() {
	gcc -O2 -shared -fPIC "$top/prov/comp/test/mpi/preload/yield.c" -o "$logs/yield.so"
}

# use_libfabric system|2.6
use_libfabric() {
	[ "$1" != system ] || return 0
	needs_micromamba
	get_libfabric2_lib
	export LD_LIBRARY_PATH=$libfabric2_lib
	[[ $(fi_info --version) = *"libfabric: $1"* ]]
}

# ends_with STATUS PATTERN COMMAND...: the pattern is in what it prints.
ends_with() {
	local status=0

	"${@:3}" >output 2>&1 || status=$?
	cat output && [ "$status" = "$1" ] && grep -qE -- "$2" output
}

# ran_over LOWER LOG: LOG, written at FI_LOG_LEVEL=info, shows comp directly on that provider.
ran_over() {
	grep -aqE "endpoint over $1(\$|[^;[:alnum:]])" "$2" && return
	echo "$2 shows no comp endpoint over $1"
	return 1
}
