# make dist && rpmbuild -tb libfabric-comp-*.tar.gz
# "--with cuda" adds GPU support, and needs nvcc.
%bcond_with cuda

Name:           libfabric-comp
Version:        0.1.0
Release:        1%{?dist}
Summary:        Provider for libfabric that compresses what it sends
License:        BSD-2-Clause
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64 ppc64le riscv64

BuildRequires:  gcc
BuildRequires:  gcc-c++
BuildRequires:  make
BuildRequires:  pkgconfig(jansson) >= 2.13
BuildRequires:  pkgconfig(libfabric) >= 1.17
BuildRequires:  pkgconfig(liblz4)
BuildRequires:  pkgconfig(libxxhash) >= 0.8
BuildRequires:  pkgconfig(libzstd)

# Nothing links with a plug-in.
%global __provides_exclude_from ^%{_libdir}/libfabric/

%description
comp layers over libfabric's tcp and verbs providers, and compresses messages
and RMA transfers wherever that makes them faster. Open MPI, MPICH and other
libfabric programs use it unchanged. It does nothing until a job names it.

This package has the provider, the fi_comp tool, the library that describes
buffers to it, headers and examples.

%prep
%setup -q

%build
%configure --docdir=%{_defaultdocdir}/%{name} %{?with_cuda:--with-cuda} %{!?with_cuda:--without-cuda}
%make_build

%install
%make_install
find %{buildroot} -name '*.la' -delete

%check
env -u FI_PROVIDER_PATH FI_TCP_IFACE=lo util/fi_comp/fi_comp check --over tcp

%post -p /sbin/ldconfig

%postun -p /sbin/ldconfig

%files
%license LICENSE
%{_bindir}/fi_comp
%dir %{_libdir}/libfabric
%{_libdir}/libfabric/libcomp*-fi.so
%{_libdir}/libfabric-comp.so*
%{_libdir}/pkgconfig/libfabric-comp.pc
%{_includedir}/rdma/fi_*comp*
%{_mandir}/man?/fi_comp*
%doc %{_defaultdocdir}/%{name}

%changelog
* Wed Dec 30 2026 The comp authors <comp@localhost> - 0.1.0-1
- First package
