# SPDX-License-Identifier: BSD-2-Clause
# libfabric 2.x for machines whose own is older. conda-forge has the library but no headers, and
# Debian 13's source package has headers and fabtests.
# shellcheck shell=bash disable=SC2154 # install.sh sets $cache.

libfabric2_lib=$cache/libfabric-2.6/env/lib
libfabric2_source=$cache/libfabric-2.1.0
libfabric2_prefix=$cache/libfabric-2-prefix

get_libfabric2_lib() {
	conda_env libfabric-2.6 libfabric=2.6
}

make_libfabric2_prefix() {
	mkdir -p include lib/pkgconfig &&
		cp -r "$libfabric2_source/include/rdma" include &&
		ln -s "$libfabric2_lib/libfabric.so.1" lib/libfabric.so &&
		cat >lib/pkgconfig/libfabric.pc <<-PC
			Name: libfabric
			Description: libfabric 2.6 with the headers of 2.1.0
			Version: 2.1.0
			Cflags: -I$libfabric2_prefix/include
			Libs: -L$libfabric2_prefix/lib -Wl,-rpath,$libfabric2_lib -lfabric
		PC
}

# A prefix to build against.
get_libfabric2_prefix() {
	get_libfabric2_lib &&
		cached libfabric-2.1.0 debian_source trixie libfabric &&
		cached libfabric-2-prefix make_libfabric2_prefix
}
