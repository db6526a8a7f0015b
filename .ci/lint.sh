# SPDX-License-Identifier: BSD-2-Clause
# The lint stage of .ci/run: format and static checks of every tracked source file.
# shellcheck shell=bash disable=SC2154 # .ci/run sets the variables.

shell_files() {
	git grep -lE '^(#!/.*[/ ](ba)?sh$|# shellcheck shell=)' -- ':!*.md'
}

python_files() {
	{ git ls-files '*.py' && git grep -lE '^#!/.*python3?$' -- ':!*.md'; } | sort -u
}

check_format() {
	git ls-files '*.[ch]' '*.cu' '*.cuh' '*.cc' '*.cpp' | xargs clang-format --dry-run -Werror
}

check_shell() {
	shell_files | xargs shellcheck
}

# Lowest first.
layers=(base codec describe stats settings mem transport policy pipeline peer proto ep ext fid)

# Each folder of the provider includes only itself and those below it.
check_layers() {
	git -C prov/comp/src grep -E '^\s*#\s*include\s*["<]' | awk -F '[:"<>]' -v layers="${layers[*]}" '
		BEGIN { for (i = split(layers, names, " "); i; i--) height[names[i]] = i }
		{ split($1, from, "/"); split($3, to, "/") }
		!(from[1] in height) { print $1 " is in no layer"; bad = 1; next }
		$3 ~ /\.\.\// { print $1 " includes " $3 " by a relative path"; bad = 1 }
		to[1] in height && height[to[1]] > height[from[1]] {
			print $1 " includes " $3 ", which is above it"
			bad = 1
		}
		END { exit bad || !NR }'
}

# A module is x.c with x.h. tsort names those of a circle, and fails.
check_protocol_circles() {
	git -C prov/comp/src/proto grep -E '^\s*#\s*include\s*"' |
		sed -nE 's,^(.*)\.[ch]:[^"]*"(proto/)?([^/]*)\.h".*,\1 \3,p' | tsort >/dev/null
}

# bear records each file's real flags, from the build that the tests go on to use. A file is
# listed once, since clang-tidy 14 loses track of va_start when it reads one a second time. Unless
# it wraps the compilers, bear traces every process of libtool, which doubles the build's time.
record_flags() {
	configure_tree "$system_tree" --enable-werror || return
	[ -e "$system_tree/compile_commands.json" ] || make_in "$system_tree" clean >/dev/null
	(cd "$system_tree" && bear --force-wrapper --append -- make -s -j"$(nproc)" check TESTS= >/dev/null &&
		jq 'unique_by(.file)' compile_commands.json >once.json && mv once.json compile_commands.json)
}

tidy_files() {
	if [ -n "$(make_variable "$system_tree" cuda_tests)" ]; then
		git ls-files '*.c'
	else
		git ls-files '*.c' | grep -vP '^prov/comp/((test|bench)/cuda/|src/mem/(?!no_device))'
	fi
}

# check_tidy FILES. Those outside the Makefile, such as the MPI tests, borrow the flags of their
# nearest neighbour.
check_tidy() {
	local mpi_headers

	mpi_headers=$(mpicc.openmpi --showme:incdirs) &&
		nice -n 19 xargs -P "$(nproc)" -n 1 clang-tidy --quiet -p "$system_tree" \
			--extra-arg=-Wno-error --extra-arg=-isystem"${mpi_headers%% *}" <<<"$1" 2>&1 |
		sed '/ generated\.$/d'
}

install_python_tools() {
	python3 -m venv . && bin/pip -q install ruff mypy matplotlib types-tqdm
}

check_python() {
	apt_install python3-venv && cached python-tools install_python_tools &&
		python_files | xargs "$cache/python-tools/bin/$1" "${@:2}"
}

stage_lint() {
	apt_install "${build_packages[@]}" "${test_packages[@]}" git bear jq clang-format clang-tidy \
		shellcheck libopenmpi-dev || return
	run_case clang-format check_format
	run_case shellcheck check_shell
	run_case layers check_layers
	run_case "protocol circles" check_protocol_circles
	run_case "recording the flags" record_flags
	# fabtests, which comes next, mostly sleeps.
	run_case clang-tidy check_tidy "$(tidy_files)" &
	[ -n "$(python_files)" ] || return 0
	run_case "ruff check" check_python ruff check --no-cache
	run_case "ruff format" check_python ruff format --no-cache --check
	run_case mypy check_python mypy --strict --scripts-are-modules --cache-dir="$out/mypy"
}
