"""Builds the optional C extension, and installs the device files beside the planner."""

import sys
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

SOURCES = Path("edgert/backends/native/csrc")
# These may lie in a folder that is no package, as the OpenCL kernels do.
RESOURCES = [f"**/{pattern}" for pattern in ("py.typed", "*.pyi", "*.cl", "*.html", "*.css", "*.js")]


class OptionalBuild(build_ext):
    """Without a compiler, the install goes on."""

    def build_extension(self, extension: Extension) -> None:
        try:
            super().build_extension(extension)
        except (BaseError, CCompilerError, OSError) as error:
            print(
                f"edgert: the native backend could not be compiled ({error}), so the slower numpy backend will be "
                "used. To get it, install a C compiler and Python's headers, then install edgert again.",
                file=sys.stderr,
            )


# scripts/build_native.py compiles with the same flags.
core = Extension(
    "edgert.backends.native._core",
    sources=sorted(path.as_posix() for path in SOURCES.rglob("*.c")),
    depends=sorted(path.as_posix() for path in SOURCES.rglob("*.h")),
    define_macros=[("Py_LIMITED_API", "0x030B0000")],
    extra_compile_args=["-std=gnu11", "-O3", "-ffp-contract=off", "-fvisibility=hidden", "-fno-wrapv", "-g0"],
    extra_link_args=["-pthread", "-s"],
    libraries=["m"],
    py_limited_api=True,
    optional=True,
)

setup(
    packages=[*find_packages(include=["edgert", "edgert.*", "planner", "planner.*"]), "planner.configs"],
    package_dir={"planner.configs": "configs"},
    package_data={"": RESOURCES, "edgert.backends.native": ["csrc/records/*.h"], "planner.configs": ["*.yaml"]},
    include_package_data=False,
    ext_modules=[core],
    cmdclass={"build_ext": OptionalBuild},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
