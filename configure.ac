AC_PREREQ([2.69])
AC_INIT([libfabric-comp], [0.1.0])
AC_CONFIG_SRCDIR([include/rdma/fi_ext_comp.h])
AC_CONFIG_AUX_DIR([config])
AC_CONFIG_MACRO_DIRS([config])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.15 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
LT_INIT([disable-static])

AC_CHECK_SIZEOF([void *])
AC_C_BIGENDIAN([AC_MSG_ERROR([comp needs a little-endian CPU])], [:])
AS_IF([test "$ac_cv_sizeof_void_p" != 8], [AC_MSG_ERROR([comp needs a 64-bit CPU])])

dnl A small message passes through a dozen files, and the calls between them would double its cost.
saved_cflags=$CFLAGS
CFLAGS="$CFLAGS -flto=auto"
AC_MSG_CHECKING([whether link-time optimisation works])
AC_LINK_IFELSE([AC_LANG_PROGRAM([], [])],
	[AC_SUBST([LTO_CFLAGS], [-flto=auto]) AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no])])
CFLAGS=$saved_cflags

PKG_CHECK_MODULES([FABRIC], [libfabric >= 1.17])
PKG_CHECK_MODULES([LZ4], [liblz4])
PKG_CHECK_MODULES([ZSTD], [libzstd])
PKG_CHECK_MODULES([XXHASH], [libxxhash >= 0.8])
PKG_CHECK_MODULES([JANSSON], [jansson >= 2.13])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

dnl With SIMDe, the tests run pack's AVX-512 source on a CPU that lacks it.
AS_IF([test "$host_cpu" = x86_64],
	[AC_CHECK_HEADER([simde/x86/avx512/permutex2var.h],
		[AC_DEFINE([HAVE_SIMDE], [1], [SIMDe is installed.])])])

dnl Only the codec benchmark uses Blosc, as a peer to compare with.
PKG_CHECK_MODULES([BLOSC], [blosc], [AC_DEFINE([HAVE_BLOSC], [1], [Blosc is installed.])], [:])

dnl ZFP is the benchmark's lossy peer. It has no pkg-config file.
have_zfp=no
AC_CHECK_HEADER([zfp.h], [AC_CHECK_LIB([zfp], [zfp_compress], [
	have_zfp=yes
	AC_SUBST([ZFP_LIBS], [-lzfp])
	AC_DEFINE([HAVE_ZFP], [1], [ZFP is installed.])])])
AM_CONDITIONAL([HAVE_ZFP], [test "$have_zfp" = yes])

AC_ARG_WITH([cuda], [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@],
	[support CUDA buffers, with the toolkit in DIR (default: if nvcc is found)])])
AC_ARG_VAR([NVCC], [CUDA compiler])
AC_ARG_VAR([NVCCFLAGS], [CUDA compiler flags])
AS_CASE([$with_cuda],
	[no], [NVCC=],
	[yes|""], [AC_PATH_PROG([NVCC], [nvcc], [], [$PATH:${CUDA_HOME:-/usr/local/cuda}/bin])],
	[AC_PATH_PROG([NVCC], [nvcc], [], [$with_cuda/bin])])
have_cuda=no
AS_IF([test -n "$NVCC"], [
	AC_MSG_CHECKING([for the cuda.h of CUDA 12.1 or later])
	printf '#include <cuda.h>\n#if CUDA_VERSION < 12010\n#error too old\n#endif\n' >conftest.cu
	cuda_h=$($NVCC $NVCCFLAGS -M conftest.cu 2>&AS_MESSAGE_LOG_FD | grep -m1 -o '/[[^ ]]*/cuda\.h')
	AC_MSG_RESULT([${cuda_h:-no}])
	AS_IF([test -n "$cuda_h"], [have_cuda=yes])
	AC_SUBST([CUDA_CPPFLAGS], ["-idirafter ${cuda_h%/cuda.h}"])
])
AS_IF([test "$have_cuda" = no], [
	AS_CASE([$with_cuda],
		[no|""], [AC_MSG_NOTICE([no usable nvcc: building without CUDA, so without FI_HMEM])],
		[AC_MSG_ERROR([--with-cuda needs a working nvcc of CUDA 12.1 or later])])
])
AM_CONDITIONAL([HAVE_CUDA], [test "$have_cuda" = yes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [
	AC_SUBST([WERROR], [-Werror])
	AC_SUBST([NVCC_WERROR], ["-Werror all-warnings -Xptxas -Werror"])
])

AC_CONFIG_FILES([Makefile prov/comp/src/describe/libfabric-comp.pc])
AC_OUTPUT
