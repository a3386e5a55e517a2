"""Builds the package and compiles its kernels: the modules whose names start with `_`."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

KERNELS = sorted(Path("beam_tfrecord").glob("*/_[!_]*.py"))
# Debug information doubles the time of the build, and the PLT slows each call into Python.
FLAGS = ["-g0", "-fno-plt"]
if os.name == "nt":  # Its compiler has none of these.
    FLAGS = ["/D__builtin_prefetch=(void)"]


class BuildBesideSources(build_ext):
    """Also leaves the kernels in the checkout, which shadows the installed package."""

    def run(self) -> None:
        self.parallel = os.cpu_count()
        if self.inplace:  # pip's editable install would otherwise compile everything anew.
            self.build_lib = "build/inplace"
        super().run()
        self.copy_extensions_to_source()
        for kernel in KERNELS:  # The import-time check for a stale build compares these times.
            for built in kernel.parent.glob(self.get_ext_filename(kernel.stem)):
                built.touch()


setup(
    packages=find_packages(include=["beam_tfrecord*"]),
    package_data={"": ["py.typed", "*.pxd", "*.yaml"]},
    install_requires=[
        "apache-beam>=2.69",
        "backports.zstd>=1; python_version < '3.14'",
        "cramjam>=2.11",
        "crc32c>=2.7",
        "deflate>=0.9",
        "isal>=1.7",
        "numpy>=1.26",
        "protobuf>=4.25.2",
        "pyarrow>=18",
        "tensorflow-metadata>=1.16",
        "zlib-ng>=0.5",
    ],
    extras_require={
        "test": [
            "apache-beam[aws,dask,dataframe,gcp,yaml]",
            "Cython>=3.3,<4",
            "cloudpickle",
            "google-crc32c",
            "hypothesis",
            "pytest",
            "pytest-xdist",
            "setuptools>=77",
        ],
        "lint": ["import-linter", "mypy", "ruff", "types-protobuf"],
    },
    cmdclass={"build_ext": BuildBesideSources},
    ext_modules=cythonize(
        [
            Extension(
                ".".join(path.with_suffix("").parts),
                [str(path)],
                extra_compile_args=FLAGS,
            )
            for path in KERNELS
        ],
        build_dir="build",
        compiler_directives={"auto_pickle": False},
    ),
)
