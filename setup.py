"""Build the C program into the Python package."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent


class Native(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class WithProgram(build_py):
    def run(self) -> None:
        super().run()
        subprocess.run([ROOT / "run.sh", "build"], check=True)
        built = ROOT / os.environ.get("BUILD", "build")
        folder = Path(self.build_lib) / "vfl" / "bin"
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(built / "tools", folder / "tools", ignore=shutil.ignore_patterns("__py*"))
        for program in (built / "vfl", *built.glob("libvfl_gpu.so")):
            shutil.copy(program, folder)


(VERSION,) = re.findall(r'VFL_VERSION "(.*)"', (ROOT / "core/base/basics.h").read_text())
setup(version=VERSION, distclass=Native, cmdclass={"build_py": WithProgram})
