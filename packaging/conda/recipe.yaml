# rattler-build build --recipe packaging/conda -c conda-forge --output-dir build/conda
# The provider lands in the plug-in folder of the environment's libfabric. It has no GPU support.
package:
  name: libfabric-comp
  version: 0.1.0

source:
  path: ../..

build:
  number: 0
  skip: not linux
  script:
    - autoreconf -fi
    - ./configure --prefix="$PREFIX" --without-cuda
    - make -j"$CPU_COUNT" install noinst_PROGRAMS=
    - find "$PREFIX/lib" -name 'lib*comp*.la' -delete

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('cxx') }}
    # Without it, the package would need the newest glibc, which clusters rarely have.
    - sysroot_${{ target_platform }} 2.28.*
    - autoconf
    - automake
    - libtool
    - make
    - pkg-config
  host:
    - jansson >=2.13
    - ${{ fabric_headers | default("libfabric-devel") }}
    - lz4-c
    - xxhash >=0.8
    - zstd
  run:
    - libfabric >=1.17
  # What is built against an older libfabric runs on a newer one.
  ignore_run_exports:
    from_package:
      - libfabric

tests:
  - script:
      - FI_TCP_IFACE=lo fi_comp check --over tcp

about:
  license: BSD-2-Clause
  license_file: LICENSE
  summary: libfabric provider that compresses what it sends
