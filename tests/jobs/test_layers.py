"""The direction of the source tree's dependencies, as docs/architecture.md draws it."""

import graphlib
import re
import subprocess
import unittest

from harness import ROOT

SOURCES = {
    path.relative_to(ROOT).as_posix(): path.read_text()
    for folder in ("core", "fl", "gpu")
    for path in (ROOT / folder).rglob("*")
    if path.suffix in (".c", ".h", ".cu", ".cuh")
}


def includers(pattern, depth):
    """The folders, `depth` levels down, with a file that includes a header that matches."""
    include = re.compile(rf'^\s*#\s*include\s*["<]{pattern}', re.MULTILINE)
    return {"/".join(name.split("/")[:depth]) for name in SOURCES if include.search(SOURCES[name])}


class Layers(unittest.TestCase):
    def test_only_core_is_used_from_outside(self):
        self.assertEqual(includers("core/", 1), {"core", "fl", "gpu"})
        self.assertEqual(includers("fl/", 1), {"fl"})
        self.assertEqual(includers("gpu/", 1), {"gpu"})
        self.assertEqual(includers(r"(tests/|\.\./)", 1), set())

    def test_folders_form_no_cycle(self):
        folders = {"/".join(name.split("/")[:2]) for name in SOURCES if name.count("/") > 1}
        users = {folder: includers(f"{folder}/", 2) - {folder} for folder in folders}
        self.assertLessEqual(folders, set(graphlib.TopologicalSorter(users).static_order()))

    def test_mpi_and_cuda_each_stay_in_one_place(self):
        self.assertEqual(includers(r"mpi\.h", 2), {"fl/net"})
        self.assertEqual(includers("(cuda|cublas|cub/)", 1), {"gpu"})

    def test_no_two_headers_clash(self):
        # The vector units' headers need their own compiler flags.
        headers = [
            name
            for name, text in SOURCES.items()
            if name.endswith(".h") and "immintrin.h" not in text and not name.startswith("gpu/")
        ]
        flags = subprocess.check_output(
            ["pkg-config", "--cflags", "ompi-c", "libcjson", "openblas"], text=True
        )
        done = subprocess.run(
            [
                "cc",
                "-std=c11",
                "-D_GNU_SOURCE",
                f"-I{ROOT}",
                *flags.split(),
                "-fsyntax-only",
                "-xc",
                "-",
            ],
            input="".join(f'#include "{name}"\n' for name in headers),
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(done.returncode, 0, done.stderr)
