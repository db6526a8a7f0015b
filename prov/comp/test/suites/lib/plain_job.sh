# SPDX-License-Identifier: BSD-2-Clause
# MPI jobs as a user starts them: with no word of libfabric, and an ssh that passes no environment.
# shellcheck shell=bash disable=SC2154,SC2034 # suite.sh and mpi.sh set variables; the suites use them.
. "$top/prov/comp/test/suites/lib/mpi.sh"

# use_plain_jobs MPI: builds $program, and sets "launch" to the command for a rank on each host.
# The remote host sees an empty folder in place of the one that the file "unshared" names.
use_plain_jobs() {
	use_mpi "$1"
	program=$PWD/mpi-tests
	"${mpi_cc[@]}" -std=gnu11 -O1 "$top"/prov/comp/test/mpi/*.c -o "$program"
	cat >ssh <<-'AGENT'
		#!/bin/bash
		while [[ $1 = -* ]]; do shift; done
		unshared=${0%/*}/unshared
		[ ! -e "$unshared" ] || set -- "$1" "mount -t tmpfs none '$(<"$unshared")';" "${@:2}"
		exec env -i PATH="$PATH" HOME="$HOME" TMPDIR=/dev/shm /run/netns/.on-host "$@"
	AGENT
	chmod +x ssh
	placement_options 2 "$PWD/ssh"
	launch=("$mpi_exec" "${placement[@]}")
	unset "${!FI_@}"
}

# on_two_hosts COMMAND...
on_two_hosts() {
	TMPDIR=/dev/shm "$bin/two-hosts" 1gbit timeout -k 5 60 "$@" </dev/null
}
