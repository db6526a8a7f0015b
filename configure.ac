AC_PREREQ([2.69])
AC_INIT([libfabric-comp], [0.1.0])
AC_CONFIG_SRCDIR([include/rdma/fi_ext_comp.h])
AC_CONFIG_AUX_DIR([config])
AC_CONFIG_MACRO_DIRS([config])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.15 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])

AC_CHECK_SIZEOF([void *])
AC_C_BIGENDIAN([AC_MSG_ERROR([comp needs a little-endian CPU])], [:])
AS_IF([test "$ac_cv_sizeof_void_p" != 8], [AC_MSG_ERROR([comp needs a 64-bit CPU])])

PKG_CHECK_MODULES([FABRIC], [libfabric >= 1.17])
PKG_CHECK_MODULES([LZ4], [liblz4])
PKG_CHECK_MODULES([ZSTD], [libzstd])

PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

dnl With SIMDe, the tests run pack's AVX-512 source on a CPU that lacks it.
AS_IF([test "$host_cpu" = x86_64],
	[AC_CHECK_HEADER([simde/x86/avx512/permutex2var.h],
		[AC_DEFINE([HAVE_SIMDE], [1], [SIMDe is installed.])])])

dnl Only the codec benchmark uses Blosc, as a peer to compare with.
PKG_CHECK_MODULES([BLOSC], [blosc], [AC_DEFINE([HAVE_BLOSC], [1], [Blosc is installed.])], [:])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
