# SPDX-License-Identifier: BSD-2-Clause
# Count results in the file $COMP_RESULTS, a line each, so that nested runs add up to one total.
# Names are prefixed with $scope, and logs go in the folder $logs.
# shellcheck shell=bash disable=SC2154

# open_tally FILE: start counting, unless a caller already has.
open_tally() {
	if [ -z "${COMP_RESULTS:-}" ]; then
		mkdir -p "${1%/*}"
		export COMP_RESULTS=$1
		: >"$COMP_RESULTS"
	fi
	tally_start=$(($(wc -l <"$COMP_RESULTS") + 1))
}

# record PASS|FAIL|SKIP NAME [NOTE]
record() {
	echo "$1 $scope${2:+ $2}${3:+ ($3)}" | tee -a "$COMP_RESULTS"
}

log_of() {
	echo "$logs/${1//[^[:alnum:].-]/_}.log"
}

show_log() {
	tail -n 30 "$1" | sed 's/^/    /'
	echo "    The whole log is $1"
}

# run_case NAME COMMAND...: one result. A last line of output that starts with "note: " is shown.
run_case() {
	local name=$1 log
	shift

	log=$(log_of "$name")
	mkdir -p "$logs"
	if "$@" >"$log" 2>&1 </dev/null; then
		record PASS "$name" "$(sed -n '$s/^note: //p' "$log")"
	else
		record FAIL "$name" "status $?"
		show_log "$log"
	fi
}

# Repeats the failures, says what was left out for want of what, and prints the totals since
# open_tally. Fails if anything failed.
close_tally() {
	tail -n "+$tally_start" "$COMP_RESULTS" | awk '
		{ n[$1]++ }
		$1 == "FAIL" { print }
		$1 == "SKIP" && match($0, / \(needs .*\)$/) {
			need = substr($0, RSTART + 8, RLENGTH - 9)
			left_out[need] = left_out[need] ", " substr($0, 6, RSTART - 6)
		}
		END {
			for (need in left_out) {
				print "Left out for want of " need ": " substr(left_out[need], 3)
				conda = conda || need ~ /micromamba/
			}
			if (conda)
				print "micromamba is one file, which needs only to be on PATH. See " \
					"https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
			printf "%d passed, %d failed, %d skipped\n", n["PASS"], n["FAIL"], n["SKIP"]
			exit n["FAIL"] > 0
		}'
}
