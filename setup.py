"""Build the C program into the Python package."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from setuptools import Command, Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build import build

ROOT = Path(__file__).resolve().parent


class Native(Distribution):
    """The package holds machine code, so it is installed among the platform's own."""

    def has_ext_modules(self) -> bool:
        return True


class AnyPython(bdist_wheel):
    """That code is a program and no extension module, so it suits any Python 3."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


class BuildProgram(Command):
    """Build the program, and put it in the package's folder `bin`."""

    editable_mode = False  # setuptools sets it for `pip install -e`

    def initialize_options(self) -> None:
        self.build_lib: str | None = None

    def finalize_options(self) -> None:
        self.set_undefined_options("build_py", ("build_lib", "build_lib"))

    def run(self) -> None:
        if subprocess.run([ROOT / "run.sh", "--no-install", "build"]).returncode != 0:
            raise SystemExit("error: vfl's program could not be built, for the reason above")
        built = ROOT / os.environ.get("BUILD", "build")
        packages = ROOT / "fl/python" if self.editable_mode else Path(str(self.build_lib))
        folder = packages / "vfl/bin"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        if self.editable_mode:
            # A link, so that `make` updates it. The program finds its tools from its real place.
            (folder / "vfl").symlink_to(built / "vfl")
            (folder / ".gitignore").write_text("*\n")
            return
        shutil.copytree(built / "tools", folder / "tools", ignore=shutil.ignore_patterns("__py*"))
        for program in (built / "vfl", *built.glob("libvfl_gpu.so")):
            shutil.copy(program, folder)


class Build(build):
    sub_commands = [*build.sub_commands, ("build_program", None)]


(VERSION,) = re.findall(r'VFL_VERSION "(.*)"', (ROOT / "core/base/basics.h").read_text())
setup(
    version=VERSION,
    distclass=Native,
    cmdclass={"build": Build, "build_program": BuildProgram, "bdist_wheel": AnyPython},
)
