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

# bear records each file's real flags from an unoptimised build. Files outside the Makefile, such
# as the MPI tests, borrow those of their nearest neighbour.
check_tidy() {
	local tree=$out/tidy mpi_headers

	mpi_headers=$(mpicc.openmpi --showme:incdirs) &&
		rm -rf "$tree" && configure_tree "$tree" CFLAGS=-O0 CXXFLAGS=-O0 &&
		(cd "$tree" && bear -- make -s -j"$(nproc)" check TESTS= >/dev/null) &&
		git ls-files '*.c' | xargs -P "$(nproc)" -n 1 clang-tidy --quiet -p "$tree" \
			--extra-arg=-isystem"${mpi_headers%% *}" 2>&1 | sed '/ generated\.$/d'
}

install_python_tools() {
	python3 -m venv . && bin/pip -q install ruff mypy
}

check_python() {
	apt_install python3-venv && cached python-tools install_python_tools &&
		python_files | xargs "$cache/python-tools/bin/$1" "${@:2}"
}

stage_lint() {
	apt_install "${build_packages[@]}" "${test_packages[@]}" git bear clang-format clang-tidy \
		shellcheck libopenmpi-dev || return
	run_case clang-format check_format
	run_case shellcheck check_shell
	run_case clang-tidy check_tidy
	[ -n "$(python_files)" ] || return 0
	run_case "ruff check" check_python ruff check --no-cache
	run_case "ruff format" check_python ruff format --no-cache --check
	run_case mypy check_python mypy --strict --scripts-are-modules --cache-dir="$out/mypy"
}
