# SPDX-License-Identifier: BSD-2-Clause
# Run automake's TESTS and count the cmocka cases in them.
# shellcheck shell=bash disable=SC2154 # suite.sh sets the variables.

export CMOCKA_MESSAGE_OUTPUT=TAP

# tests_under FOLDER-PATTERN [-v]: prints the TESTS in those folders (with -v, the others).
tests_under() {
	make_variable "$build" TESTS | tr ' ' '\n' | grep . | grep -E "${@:2}" "^prov/comp/test/($1)/"
}

# Prints a verdict, a name and a note, with tabs between, for each case in a log of cmocka's TAP. A
# skip's note is the last line that the case printed. A plan that is not fulfilled is a failure.
cmocka_cases() {
	awk -v OFS='\t' '
		function end_plan() {
			if (seen < planned)
				print "FAIL", "case " seen + 1 " of " planned, "it never ended" after
		}
		/^1\.\.[0-9]+$/ { end_plan(); planned = substr($0, 4) + 0; seen = 0; said = after = ""; next }
		/^not ok 0 - / { print "FAIL", substr($0, 12); seen = planned; next }
		# What a case printed last may lack its newline.
		match($0, "(not )?ok " seen + 1 " (- |# SKIP )") {
			name = substr($0, RSTART)
			verdict = name ~ /^ok/ ? "PASS" : "FAIL"
			if (RSTART > 1)
				said = substr($0, 1, RSTART - 1)
			# cmocka 1.1.5 calls a skipped case "not ok".
			if (sub(/ # SKIP/, "", name))
				verdict = "SKIP"
			sub(/^(not )?ok [0-9]+ (- )?/, "", name)
			print verdict, name, verdict == "SKIP" ? said : ""
			seen++
			said = ""
			after = ", and followed " name
			next
		}
		NF && !/^#/ { said = $0 }
		END { end_plan() }' "$1"
}

# record_program NAME PASS|FAIL|SKIP LOG: one result a case; only the exceptions are printed.
# The program's own verdict counts where its cases do not explain it, as with a leak found at exit.
record_program() {
	local program=$1 overall=$2 log=$3 verdict name note cases=0 passed=0 failed=0

	while IFS=$'\t' read -r verdict name note; do
		cases=$((cases + 1))
		case $verdict in
		PASS) record PASS "$program $name" >/dev/null && passed=$((passed + 1)) ;;
		FAIL) record FAIL "$program $name" "$note" && failed=1 ;;
		SKIP) record SKIP "$program $name" "${note:-see $log}" ;;
		esac
	done < <(cmocka_cases "$log")

	if [ "$overall" = SKIP ]; then
		record SKIP "$program" "$(grep -v '^SKIP ' "$log" | tail -n 1)"
	elif [ "$overall" != PASS ] && [ $failed = 0 ]; then
		record FAIL "$program" && failed=1
	elif [ $cases = 0 ]; then
		record PASS "$program"
	fi
	[ $passed = 0 ] || echo "PASS $scope $program: $passed cases"
	[ $failed = 0 ] || show_log "$log"
}

# run_automake_tests JOBS TEST...: through make, so that each gets the environment the Makefile gives
# it, and JOBS at a time.
run_automake_tests() {
	local jobs=$1 test stem log verdict
	shift

	[ $# -gt 0 ] || record FAIL "" "the Makefile lists no such tests"
	for test; do
		rm -f "$build/${test%.test}".{log,trs}
	done
	make -sk -j"$jobs" -C "$build" check-TESTS TESTS="$*" {,TEST_}LOG_COMPILER='timeout 900' \
		>"$logs/make.log" 2>&1 </dev/null || :
	for test; do
		stem=$build/${test%.test}
		log=$(log_of "${test##*/}")
		cp "$stem.log" "$log" || cp "$logs/make.log" "$log"
		verdict=$(sed -n 's/^:global-test-result: //p' "$stem.trs" 2>/dev/null) || verdict=FAIL
		record_program "${test##*/}" "$verdict" "$log"
	done
}

# run_selection DIR [WRAPPER...]: each PROGRAM:CASES of the array "selection". It needs nothing but
# that and $logs, so that it can run in a guest.
run_selection() {
	local entry program output

	for entry in "${selection[@]}"; do
		program=${entry%%:*}
		# A pattern that no longer matches any case must not pass.
		if ! output=$(CMOCKA_MESSAGE_OUTPUT=TAP "${@:2}" "$1/$program" "${entry#*:}" 2>&1) ||
			! grep -q '^1\.\.[1-9]' <<<"$output"; then
			touch "$logs/$program.failed"
		fi
		echo "$output" >>"$logs/$program.log"
	done
}

record_selection() {
	local program verdict

	for program in $(printf '%s\n' "${selection[@]%%:*}" | uniq); do
		verdict=PASS
		[ ! -e "$logs/$program.failed" ] || verdict=FAIL
		record_program "$program" $verdict "$logs/$program.log"
	done
}
