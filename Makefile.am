ACLOCAL_AMFLAGS = -I config

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/include -I$(srcdir)/prov/comp/src $(FABRIC_CFLAGS) \
	$(XXHASH_CFLAGS) $(JANSSON_CFLAGS)
# libfabric's operation tables fix the signatures, so unused parameters are the norm.
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden -Wall -Wextra -Wno-unused-parameter $(WERROR)

rdmaincludedir = $(includedir)/rdma
gpu_rma_headers = include/rdma/fi_ext_comp_gpu.cuh include/rdma/fi_ext_comp_gpu.h
rdmainclude_HEADERS = include/rdma/fi_comp.h include/rdma/fi_ext_comp.h $(gpu_rma_headers)

dist_man_MANS = man/fi_comp.7 man/fi_comp_codec.3 man/fi_comp_describe.3 man/fi_comp_frame.3 \
	man/fi_comp_gpu.3 man/fi_comp_ops.3 man/fi_comp_plugin.3

EXTRA_DIST = LICENSE NEWS.md docs
CLEANFILES =
noinst_LTLIBRARIES =
noinst_PROGRAMS =
check_LTLIBRARIES =
check_PROGRAMS =
TESTS =

# Two libraries that libfabric may link catch crashes and litter the folder with backtraces.
AM_TESTS_ENVIRONMENT = \
	export FI_PROVIDER_PATH=$(abs_builddir)/prov/comp/.libs IPATH_NO_BACKTRACE=1 HFI_NO_BACKTRACE=1;

include prov/comp/src/codec/Makefile.include
include prov/comp/src/describe/Makefile.include
include prov/comp/src/mem/Makefile.include
include prov/comp/src/stats/Makefile.include
include prov/comp/Makefile.include
include prov/comp/test/Makefile.include
include prov/comp/bench/Makefile.include
include fabtests-ext/Makefile.include
include util/Makefile.include
include examples/codec_842/Makefile.include
include examples/extensions/Makefile.include
include examples/gpu_stencil/Makefile.include
include examples/zfp_plugin/Makefile.include
