# SPDX-License-Identifier: BSD-2-Clause
# Spack's modules can be imported only within Spack.
# mypy: ignore-errors
from pathlib import Path

from spack.package import depends_on, license, variant, version
from spack_repo.builtin.build_systems.autotools import AutotoolsPackage


class LibfabricComp(AutotoolsPackage):
    """A libfabric provider that compresses what MPI and other programs send over tcp or verbs."""

    # The checkout that this recipe is in.
    git = Path(__file__).resolve().parents[6].as_uri()

    license("BSD-2-Clause")

    version("main", branch="main")

    variant("cuda", default=False, description="Compress buffers in CUDA memory")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("autoconf", type="build")
    depends_on("automake", type="build")
    depends_on("libtool", type="build")
    depends_on("m4", type="build")
    depends_on("pkgconfig", type="build")

    depends_on("libfabric@1.17:")
    depends_on("jansson@2.13:")
    depends_on("lz4")
    depends_on("xxhash@0.8:")
    depends_on("zstd")
    # The provider loads the driver at run time, and links with nothing of the toolkit's.
    depends_on("cuda@12.1:", when="+cuda", type="build")

    def configure_args(self):
        if self.spec.satisfies("+cuda"):
            return [f"--with-cuda={self.spec['cuda'].prefix}"]
        return ["--without-cuda"]

    def setup_run_environment(self, env):
        env.append_path("FI_PROVIDER_PATH", self.prefix.lib.libfabric)
