"""make install, uninstall, dist and deb, from the build that exists, and what they install."""

import os
import re
import shlex
import shutil
import tarfile
import unittest

from harness import BUILD, ROOT, JobTest

MODULE = "libvfl_gpu.so"


class InstallTest(JobTest):
    def call(self, *command, status=0, **environment):
        return self.run_command(list(map(str, command)), status, **environment)

    def make(self, *words):
        build = os.environ.get("BUILD", "build")
        self.call("make", "-C", ROOT, f"BUILD={build}", "NVCC=", *words, MAKEFLAGS="")

    def install(self):
        """Under a prefix with a space, as a package manager would: staged, and then moved."""
        prefix, stage = self.folder / "my tools", self.folder / "stage"
        self.make("install", f"PREFIX={prefix}", f"DESTDIR={stage}")
        self.assertFalse(prefix.exists())
        (stage / prefix.relative_to("/")).rename(prefix)
        self.assertEqual(self.files(stage), set())
        return prefix

    def files(self, folder):
        return {path for path in folder.rglob("*") if not path.is_dir()}

    def build_example(self, prefix):
        search = str(prefix / "lib/pkgconfig")
        flags = self.call("pkg-config", "--cflags", "--libs", "vfl", PKG_CONFIG_PATH=search).stdout
        source = (prefix / "share/doc/vfl/example.c").read_text()
        self.write("gpu.c", source.replace('"auto"', '"gpu"'))
        self.write("example.c", source)
        for name in ("example", "gpu"):
            strict = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
            self.call("cc", *strict, "-o", name, f"{name}.c", *shlex.split(flags))

    def train_the_sample(self, prefix):
        job = prefix / "share/vfl/configs/breast.json"
        self.call(prefix / "bin/vfl", "train", job, "--set", "crypto.key_bits=1024")
        self.assertGreater(self.read("breast/guest", "summary.json")["metrics"]["auc"], 0.95)


class Installed(InstallTest):
    def test_it_trains_and_then_uninstalls_only_its_own(self):
        prefix = self.install()
        self.assertEqual((prefix / "lib/vfl" / MODULE).exists(), (BUILD / MODULE).exists())
        for binary in [*(prefix / "lib/vfl").glob("*vfl*"), prefix / "lib/libvfl.so"]:
            self.assertNotIn(str(ROOT), self.call("readelf", "-d", binary).stdout)
        self.train_the_sample(prefix)
        for job in (prefix / "share/vfl/configs").iterdir():
            self.call(prefix / "bin/vfl", "check", job)

        neighbours = {prefix / "bin/other", prefix / "lib/pkgconfig/other.pc"}
        for path in neighbours:
            path.touch()
        self.make("uninstall", f"PREFIX={prefix}")
        self.assertEqual(self.files(prefix), neighbours)

    def test_the_library_exports_its_header_and_runs_the_example(self):
        prefix = self.install()
        header = (prefix / "include/vfl/paillier.h").read_text()
        symbols = self.call("nm", "-D", "--defined-only", prefix / "lib/libvfl.so").stdout
        self.assertEqual(
            {line.split()[-1] for line in symbols.splitlines()},
            set(re.findall(r"^\w.*?\b(vfl_\w+)\(", header, re.MULTILINE)),
        )
        self.build_example(prefix)
        libraries = f"{prefix}/lib:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")
        self.assertRegex(self.call("./example", LD_LIBRARY_PATH=libraries).stdout, r"^53, by \w+$")

    def test_the_program_and_the_library_look_for_the_installed_gpu_module(self):
        """With an empty driver and a broken module, the loader's complaint names the path."""
        prefix = self.install()
        self.build_example(prefix)
        self.call("cc", "-shared", "-o", prefix / "lib/libcuda.so.1", self.write("empty.c", ""))
        (prefix / "lib/vfl" / MODULE).write_text("broken")
        for command in (["./gpu"], [prefix / "bin/vfl", "bench", "--device", "gpu"]):
            done = self.call(*command, status=1, LD_LIBRARY_PATH=str(prefix / "lib"))
            self.assertIn(f"{prefix}/lib/vfl/{MODULE}: ", done.stderr.replace("/./", "/"))


class Packages(InstallTest):
    @unittest.skipUnless((ROOT / ".git").exists(), "make dist needs a git checkout")
    def test_the_tarball_holds_what_is_committed(self):
        self.make("dist", f"PACKAGE_DIR={self.folder}")
        name = self.vfl("--version").stdout.strip().replace(" ", "-")
        committed = self.call("git", "-C", ROOT, "ls-tree", "-rz", "--name-only", "HEAD").stdout
        with tarfile.open(self.folder / f"{name}.tar.gz") as tarball:
            self.assertEqual(
                {member.name for member in tarball if not member.isdir()},
                {f"{name}/{path}" for path in committed.split("\0") if path},
            )
            self.assertTrue(tarball.getmember(f"{name}/run.sh").mode & 0o100)

    @unittest.skipUnless(shutil.which("dpkg-shlibdeps"), "make deb needs dpkg-dev")
    def test_the_debian_package_trains(self):
        self.make("deb", f"PACKAGE_DIR={self.folder}", "DPKG_DEB_COMPRESSOR_TYPE=none")
        (package,) = self.folder.glob("vfl_*.deb")
        depends = self.call("dpkg-deb", "--field", package, "Depends").stdout
        for needed in ("libgmp10", "libsodium", "libopenmpi", "libmicrohttpd"):
            self.assertIn(needed, depends)
        self.assertNotRegex(depends, "cuda|cublas|nvidia")
        self.call("dpkg-deb", "--extract", package, "root")
        self.train_the_sample(self.folder / "root/usr")


class Help(InstallTest):
    def complete(self, line):
        script = """source "$0"; COMP_WORDS=(vfl "$@"); COMP_CWORD=$#
                    $(complete -p vfl | grep -o '_\\w*'); echo "${COMPREPLY[@]}" """
        completion = ROOT / "fl/package/completion.bash"
        return set(self.call("bash", "-c", script, completion, *line.split(" ")).stdout.split())

    def test_the_man_page_and_the_completion_know_every_command_and_option(self):
        usages = re.findall(r"^  vfl (\w+) (.*)", self.vfl("--help").stdout, re.MULTILINE)
        manual = (ROOT / "docs/vfl.1").read_text().replace("\\-", "-")
        self.assertEqual(self.complete("") - {"--help", "--version"}, {name for name, _ in usages})
        for command, usage in usages:
            self.assertRegex(manual, rf'\n\.TP\n\.B[IR]? "?{command}\b')
            options = set(re.findall(r"--[a-z-]+", usage))
            operation = re.match(r"\w*", usage)[0] if command == "paillier" else "job.json"
            self.assertEqual(self.complete(f"{command} {operation} --"), options)
            for option in options:
                self.assertRegex(manual, rf"\n\.TP\n\.BI? {option}\b")
        self.assertEqual(self.complete("paillier d"), {"decrypt"})
        self.assertEqual(self.complete("bench --device r"), {"reference"})
        self.assertEqual(self.complete("train "), set())
