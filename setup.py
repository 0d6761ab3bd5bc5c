"""Tells setuptools which files make up the package. Everything else about the build is in pyproject.toml.

The repository's root is the package, so left alone setuptools would ship any script that lies there.
"""

import shutil
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

ROOT_MODULES = {
    "__init__",
    "__main__",
    "arithmetic",
    "cores",
    "errors",
    "executors",
    "packing",
    "storage",
    "strategies",
    "testing",
    "text",
}


class BuildPackage(build_py):
    """Copies every folder that has an `__init__.py`, and of the root's own files only `ROOT_MODULES`."""

    def find_package_modules(self, package: str, package_dir: str) -> list[tuple[str, str, str]]:
        modules = super().find_package_modules(package, package_dir)
        if package != "deadpan":
            return modules
        return [(package, name, path) for _, name, path in modules if name in ROOT_MODULES]

    def run(self) -> None:
        # An earlier build may have left modules here that have since been deleted or moved.
        shutil.rmtree(Path(self.build_lib, "deadpan"), ignore_errors=True)
        super().run()


setup(
    package_dir={"deadpan": "."},
    packages=["deadpan", *(f"deadpan.{folder}" for folder in find_packages())],
    cmdclass={"build_py": BuildPackage},
)
