# SPDX-License-Identifier: BSD-2-Clause
# MPI jobs on two hosts that have more networks than link0, and which of those carried the data.
# shellcheck shell=bash disable=SC2154 # suite.sh sets the variables.

# Inside two-hosts. tcp lists interfaces of one speed from the newest to the oldest, so left to
# itself it takes docker0, which has the same address on both hosts and leads nowhere.
add_networks() {
	local i name

	ip link add data1 netns host1 type veth peer name data2 netns host2 &&
		ip link add spare0 netns host1 type veth peer name spare0 netns host2 || return
	for i in 1 2; do
		ip -n host$i -batch - <<-COMMANDS || return
			link add docker0 type bridge
			link add port0 type veth peer name guest0
			link set port0 master docker0
			addr add 10.78.0.$i/24 dev data$i
			addr add 10.79.0.$i/24 dev spare0
			addr add 172.17.0.1/16 dev docker0
		COMMANDS
		for name in data$i spare0 port0 guest0 docker0; do
			ip -n host$i link set "$name" addrgenmode none up || return
		done
	done
	for i in 1 2; do
		for name in data$i spare0 docker0; do
			timeout 10 sh -c "until ip netns exec host$i grep -qx up /sys/class/net/$name/operstate; do
				sleep 0.05; done" || return
		done
	done
}

run_and_count() {
	local name status=0

	add_networks || return
	timeout -k 5 60 "$@" || status=$?
	for name in link0 data1 spare0; do
		echo $(($(<"/sys/class/net/$name/statistics/rx_bytes") + \
			$(<"/sys/class/net/$name/statistics/tx_bytes"))) >"$name.bytes"
	done
	return $status
}

# on_networks COMMAND...: leaves the bytes that crossed each of host1's links in NAME.bytes.
on_networks() {
	PATH=$PATH:/usr/sbin:/sbin "$bin/two-hosts" none bash -c \
		"$(declare -f add_networks run_and_count); run_and_count \"\$@\"" bash "$@" </dev/null
}

# stays_on LINK COMMAND...: a job that sends megabytes, under fi_comp run. Launchers send kilobytes.
stays_on() {
	local name

	rm -f ./*.bytes && ends_with 0 "^fi_comp: 2 processes .*, interfaces? .*$1" on_networks "${@:2}" &&
		! grep -E 'WARNING|^ofi_comp' output && grep . ./*.bytes || return
	for name in link0 data1 spare0; do
		if [ $name = "$1" ]; then
			[ "$(<$name.bytes)" -gt 1000000 ] || return
		else
			[ "$(<$name.bytes)" -lt 200000 ] || return
		fi
	done
}
