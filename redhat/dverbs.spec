# Our providers have the stock ones' sonames, and must not stand in for them in a dependency.
%global __provides_exclude_from ^%{_libdir}/dverbs/.*$
%global about dverbs is a user-space driver for EFA and mlx5 NICs that spends few\
instructions on each operation.

Name: dverbs
Version: 0.2.0
Release: 1%{?dist}
Summary: User-space driver for AWS EFA and NVIDIA mlx5 NICs
License: BSD-2-Clause
Packager: The dverbs project
Source0: %{name}-%{version}.tar.gz
ExclusiveArch: x86_64 aarch64

BuildRequires: cmake >= 3.18
BuildRequires: doxygen
BuildRequires: gcc
BuildRequires: help2man
BuildRequires: ninja-build
BuildRequires: pkgconfig(jansson)
BuildRequires: pkgconfig(libfabric) >= 1.17
BuildRequires: pkgconfig(libibverbs)

%description
%{about}

%package providers
Summary: Providers of libibverbs for AWS EFA and NVIDIA mlx5 NICs
Requires: libibverbs%{?_isa} >= 39

%description providers
%{about}

These are its drop-in libefa and libmlx5. They lie outside the loader's path,
so no program uses them until "dverbs run" or "dverbs enable" asks for it.

%package libs
Summary: The direct API and the messaging library of dverbs
Recommends: %{name}-providers%{?_isa}

%description libs
%{about}

libdverbs is the out-of-line half of its direct API. libdvlink has messages,
puts and gets over shared memory, EFA and mlx5.

%package devel
Summary: Development files for libdverbs and libdvlink
Requires: %{name}-libs%{?_isa} = %{version}-%{release}

%description devel
%{about}

This package has the headers, man pages, pkg-config files and CMake files of
its direct API and of dvlink.

%package libfabric
Summary: A libfabric provider on dvlink, for MPI over EFA and mlx5
Requires: %{name}-libs%{?_isa} = %{version}-%{release}

%description libfabric
%{about}

This provider carries Open MPI and MPICH over its messaging library. No job
uses it until "dverbs run --libfabric" or FI_PROVIDER asks for it by name.

%package tools
Summary: The dverbs command and the simulator of EFA and mlx5 NICs
Requires: %{name}-libs%{?_isa} = %{version}-%{release}
Requires: %{name}-providers%{?_isa} = %{version}-%{release}

%description tools
%{about}

Its command gives the providers to one job or to the whole host, checks and
measures devices, and runs verbs programs on simulated NICs.

# RPM distros split the debug symbols off unasked.
%{!?_enable_debug_packages:%debug_package}

%prep
%autosetup

# Plain commands and stated hardening, since distros differ in their macros and default flags.
%build
export CFLAGS="-D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection %{optflags}"
export LDFLAGS="-Wl,-z,relro,-z,now %{?build_ldflags}"
cmake -S . -B build -G Ninja -DCMAKE_INSTALL_PREFIX=%{_prefix} -DCMAKE_INSTALL_LIBDIR=%{_lib} \
    -DCMAKE_INSTALL_SO_NO_EXE=OFF -DDVERBS_RELOCATABLE=OFF -DDVERBS_TESTS=OFF
cmake --build build %{?_smp_mflags}
buildlib/manual.sh build/manual

%install
DESTDIR=%{buildroot} cmake --install build
gzip -9n %{buildroot}%{_mandir}/man?/*

%post libs -p /sbin/ldconfig

%postun libs -p /sbin/ldconfig

%preun tools
if [ "$1" -eq 0 ]; then
    %{_bindir}/dverbs disable >/dev/null
fi

%files providers
%license LICENSE
%dir %{_libdir}/dverbs
%{_libdir}/dverbs/efa
%{_libdir}/dverbs/mlx5
%{_libdir}/dverbs/preload
%{_libdir}/dverbs/libefa*
%{_libdir}/dverbs/libmlx5*

%files libs
%license LICENSE
%{_libdir}/libdv*.so.*

%files devel
%doc examples/*.c examples/*.cu
%{_includedir}/dverbs
%{_libdir}/cmake/dverbs
%{_libdir}/libdv*.so
%{_libdir}/pkgconfig/*.pc
%{_mandir}/man3/*
%{_mandir}/man7/*

%files libfabric
%license LICENSE
%dir %{_libdir}/libfabric
%{_libdir}/libfabric/libdvlink-fi.so

%files tools
%doc build/manual
%{_bindir}/dverbs
%{_libdir}/dverbs/*-worker
%{_libdir}/dverbs/dverbs-sim
%{_libdir}/dverbs/libdverbs-shim.so
%{_datadir}/bash-completion/completions/dverbs
%{_mandir}/man1/*

%changelog
* Wed Dec 30 2026 The dverbs project - 0.2.0-1
- New release, with libdverbs.so.3. See CHANGELOG.md in the manual

* Fri Dec 25 2026 The dverbs project - 0.1.0-1
- First release
