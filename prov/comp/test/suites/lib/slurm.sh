# SPDX-License-Identifier: BSD-2-Clause
# A Slurm cluster on the two hosts of two-hosts, which lasts for one command.
# shellcheck shell=bash disable=SC2154 # suite.sh sets the variables.

# Unpacked and not installed, since the daemons' packages would start them on this machine.
unpack_slurm_daemons() {
	apt_update && apt-get -qq -o "APT::Sandbox::User=$(id -un)" download slurmctld slurmd &&
		dpkg -x slurmctld_*.deb . && dpkg -x slurmd_*.deb .
}

get_slurm() {
	needs_debian
	apt_install slurm-client slurm-wlm-basic-plugins libpmix-dev jq
	slurm=slurm-$(dpkg-query -W -f '${Version}' slurm-client)
	cached "$slurm" unpack_slurm_daemons
	slurm=$cache/$slurm
}

# Inside two-hosts. No one else can reach these namespaces, so there is no authentication.
start_cluster_and_run() {
	local sbin=$1/usr/sbin state=/run/netns/slurm i

	mkdir -p $state/{controller,host1,host2} || return
	export SLURM_CONF=$state/slurm.conf
	cat >$SLURM_CONF <<-CONF
		ClusterName=test
		SlurmctldHost=host1(10.77.0.1)
		SlurmUser=root
		AuthType=auth/none
		CredType=cred/none
		ProctrackType=proctrack/pgid
		TaskPlugin=task/none
		MailProg=/bin/true
		SlurmdParameters=config_overrides
		SchedulerParameters=batch_sched_delay=0,sched_interval=1
		StateSaveLocation=$state/controller
		SlurmctldPidFile=$state/controller.pid
		SlurmctldLogFile=$2/slurmctld.log
		SlurmdSpoolDir=$state/%n
		SlurmdPidFile=$state/%n.pid
		SlurmdLogFile=$2/slurmd-%n.log
		TmpFS=$state/%n
		NodeName=host1 NodeAddr=10.77.0.1 CPUs=1
		NodeName=host2 NodeAddr=10.77.0.2 CPUs=1
		PartitionName=all Nodes=host1,host2 Default=YES State=UP
	CONF
	# No cgroups are mounted or used here, but slurmd fails if it has to detect their version.
	echo CgroupPlugin=cgroup/v1 >$state/cgroup.conf
	"$sbin/slurmctld-wlm" -c || return
	for i in 1 2; do
		"$ON_HOST" 10.77.0.$i "'$sbin/slurmd-wlm' -d '$sbin/slurmstepd-wlm'" || return
	done
	# shellcheck disable=SC2016 # The inner shell expands it.
	timeout 30 sh -c 'until [ "$(sinfo -h -t idle -o %D)" = 2 ]; do sleep 0.1; done' 2>/dev/null &&
		timeout -k 5 90 "${@:3}"
}

# on_cluster COMMAND...: on host1, which is the controller and a node.
on_cluster() {
	RESOLVE=1 "$bin/two-hosts" 1gbit bash -c "$(declare -f start_cluster_and_run); start_cluster_and_run \"\$@\"" \
		bash "$slurm" "$logs" "$@" </dev/null
}
