# SPDX-License-Identifier: BSD-2-Clause
# Run MPI jobs, with comp and without it, across two network namespaces.
# shellcheck shell=bash disable=SC2154 # suite.sh sets the variables.

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_CC=gcc MPICH_CC=gcc

# use_mpi openmpi4|openmpi5|mpich: install it, and set mpi_cc and mpi_exec.
# openmpi4 is the system's Open MPI, which is 4.1 on Debian 12 and on Ubuntu 22.04 and 24.04.
# shellcheck disable=SC2034 # mpi_cc is for the suites.
use_mpi() {
	local prefix=$cache/$1/env

	mpi=$1
	needs_namespaces
	if [ "$mpi" = openmpi4 ]; then
		apt_install openmpi-bin libopenmpi-dev
		mpi_cc=(mpicc.openmpi)
		mpi_exec=mpiexec.openmpi
	else
		needs_micromamba
		conda_mpi "$mpi"
		mpi_cc=("$prefix/bin/mpicc" "-Wl,-rpath,$prefix/lib")
		mpi_exec=$prefix/bin/mpiexec
	fi
	make_yield_library
}

# placement_options RANKS AGENT: sets "placement" to the launcher's options that put the first half
# of the ranks on one host and the rest on the other, which AGENT reaches in place of ssh.
placement_options() {
	local hosts=10.77.0.1:$((($1 + 1) / 2)),10.77.0.2:$((($1 + 1) / 2))

	[ -z "${together:-}" ] || hosts=10.77.0.1:$1
	placement=(-n "$1" -H "$hosts" --bind-to none --mca mpi_yield_when_idle 1)
	case $mpi in
	openmpi4) placement+=(--mca plm_rsh_agent "$2") ;;
	openmpi5) placement+=(--prtemca plm_ssh_agent "$2") ;;
	mpich)
		placement=(-n "$1" -hosts "$hosts" -launcher rsh -launcher-exec "$2" -iface link0
			-genv LD_PRELOAD "$logs/yield.so")
		;;
	esac
}

# mpi_run ROUTE RATE RANKS PROGRAM [ARG...]: the job is stopped after $mpi_timeout seconds. Its
# ranks are on one host if $together is set.
#   plain  the control: Open MPI's default transport, or MPICH over libfabric's tcp
#   comp   under "fi_comp run"
#   cm     Open MPI's pml cm, which in 5 FI_PROVIDER alone selects
mpi_run() {
	local route=$1 rate=$2 placement front=(env)

	placement_options "$3" /run/netns/.on-host
	shift 3
	case $route:$mpi in
	comp:*) front=("$build/util/fi_comp/fi_comp" run --over tcp --) ;;
	cm:openmpi4) front+=('FI_PROVIDER=comp;tcp' OMPI_MCA_pml=cm OMPI_MCA_mtl=ofi) ;;
	cm:*) front+=('FI_PROVIDER=comp;tcp') ;;
	plain:mpich) front+=(FI_PROVIDER=tcp MPIR_CVAR_CH4_NETMOD=ofi) ;;
	# Debian turns off osc pt2pt, without which a window cannot span hosts.
	plain:openmpi4) front+=(OMPI_MCA_osc=^ucx) ;;
	esac
	[ "$mpi" != mpich ] || placement+=(-genv MPIR_CVAR_NOLOCAL 1)
	# btl ofi's flush of a window spins without yielding, and ranks here share cores.
	[ "$route:$mpi" != comp:openmpi5 ] || placement+=(-x "LD_PRELOAD=$logs/yield.so")
	# Only the ranks log, or fi_comp's own endpoints would pass for theirs. Jobs that run at once
	# have the same host names and process ids, and would share a session folder in /tmp.
	TMPDIR=/dev/shm "$bin/two-hosts" "$rate" timeout -k 5 "${mpi_timeout:-120}" "${front[@]}" "$mpi_exec" \
		"${placement[@]}" env FI_LOG_LEVEL=info FI_LOG_PROV=ofi_comp "$@" </dev/null
}

# in_background COMMAND...: waits until fewer than $COMP_JOBS are running. Much of a short job's
# time is the second that btl ofi sleeps in MPI_Finalize.
in_background() {
	local subject=${*:2}

	while [ "$(jobs -pr | wc -l)" -ge "${COMP_JOBS:-3}" ]; do wait -n || :; done
	{
		trap '[ $? = 0 ] || record FAIL "$subject" "stopped without a verdict"' EXIT
		"$@"
	} &
}

# The end of a job's output, without libfabric's chatter.
job_messages() {
	cat "$@" | grep -av '<info>' | tail -n 20
}

# run_both RATE RANKS PROGRAM [ARG...]: by the routes plain and comp, each in a folder of
# that name, which receives the files "output", "errors" and "bytes".
run_both() {
	local side

	for side in plain comp; do
		mkdir -p $side
		(cd $side && LINK_BYTES=$PWD/bytes mpi_run $side "$@" >output 2>errors) && continue
		job_messages $side/output $side/errors
		echo "The $side run failed"
		return 1
	done
	ran_over tcp comp/errors
}

# crossed TEST bytes|packets: what that test put on the link, by the output of mpi/main.c on stdin.
crossed() {
	awk -v test="$1" -v unit="$2" '$1 == "passed" && $2 == test { print unit == "bytes" ? $3 : $4 }'
}

# fewer_bytes FACTOR PLAIN COMP: PLAIN is at least FACTOR times COMP.
fewer_bytes() {
	awk -v least="$1" -v plain="$2" -v comp="$3" 'BEGIN {
		if (!plain || !comp) {
			print "A run left no count of bytes"
			exit 1
		}
		printf "note: %.2fx fewer bytes, %.0f against %.0f\n", plain / comp, comp, plain
		exit plain < least * comp
	}'
}

# link_carried_less FACTOR: after run_both.
link_carried_less() {
	fewer_bytes "$1" "$(<plain/bytes)" "$(<comp/bytes)"
}
