"""run.sh's checks, make's settings, and what make install, dist and deb give."""

import os
import re
import shlex
import shutil
import sys
import tarfile
import unittest

from harness import BUILD, PACKAGES, ROOT, JobTest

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
        self.call("dpkg-deb", "--control", package, "control")
        self.assertTrue(os.access(self.folder / "control/postinst", os.X_OK))
        units = self.folder / "root/usr/lib/systemd/system"
        self.assertEqual(set(os.listdir(units)), {"vfl-host.service", "vfl-serve@.service"})

    @unittest.skipUnless(shutil.which("systemd-analyze"), "no systemd")
    def test_systemd_accepts_the_units(self):
        for unit in (ROOT / "fl/package").glob("*.service"):
            text = unit.read_text().replace("/usr/bin/vfl", str(BUILD / "vfl"))
            path = self.write(unit.name.replace("@.", "@replica."), text)
            done = self.call("systemd-analyze", "verify", "--man=no", path)
            self.assertNotIn("vfl-", done.stdout + done.stderr)


class Help(InstallTest):
    def complete(self, line):
        script = """source "$0"; COMP_WORDS=(vfl "$@"); COMP_CWORD=$#
                    $(complete -p vfl | grep -o '_\\w*'); echo "${COMPREPLY[@]}" """
        completion = ROOT / "fl/package/completion.bash"
        return set(self.call("bash", "-c", script, completion, *line.split(" ")).stdout.split())

    def test_the_man_page_and_the_completion_know_every_command_and_option(self):
        text = re.sub(r"\n +\[", " [", self.vfl("--help").stdout)  # a usage may go on below
        usages = re.findall(r"^  vfl (\w+) (.*)", text, re.MULTILINE)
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


class Building(InstallTest):
    """With compilers that only note their arguments, and make an empty file."""

    def setUp(self):
        super().setUp()
        script = """#!/bin/sh
            [ "$1" = --version ] && exec echo "release 13.0"
            echo "$@" >>"${0%/*}/calls"
            while [ "$1" != -o ]; do shift; done
            touch "$2"
        """
        self.compiler = self.write("compiler", script)
        os.chmod(self.compiler, 0o755)

    def compiles(self, source, *settings):
        """The compiler's arguments, or nothing if the object was up to date."""
        self.write("calls", "")
        build = self.folder / "build"
        unset = [f"-u{name}" for name in ("CC", "CFLAGS", "NVCC", "CUDA_ARCHS", "MAKEFLAGS")]
        command = ["make", "-C", ROOT, f"BUILD={build}", *settings, f"{build}/obj/{source}.o"]
        self.call("env", *unset, *command)
        return (self.folder / "calls").read_text()

    def test_a_new_setting_compiles_again_and_is_kept(self):
        for source, tool, setting, flag in [
            ("gpu/runtime.cu", "NVCC", "CUDA_ARCHS=120", "code=sm_120"),
            ("fl/main.c", "CC", "CFLAGS=-O1 -DNOTE='a #b'", "-DNOTE=a #b"),
        ]:
            with self.subTest(setting):
                self.assertIn(source, self.compiles(source, f"{tool}={self.compiler}"))
                self.assertEqual(self.compiles(source, f"{tool}={self.compiler}"), "")
                self.assertIn(flag, self.compiles(source, setting))
                self.assertEqual(self.compiles(source, setting), "")
                self.assertEqual(self.compiles(source), "")  # as in a later `sudo make install`
                (self.folder / f"build/obj/{source}.o").unlink()
                self.assertIn(flag, self.compiles(source))


class Requirements(InstallTest):
    """On a system made of stand-ins, which has no mpirun, and where nothing can be installed."""

    def setUp(self):
        super().setUp()
        self.bin = self.folder / "bin"
        self.bin.mkdir()
        for name in ("bash", "cut", "dirname", "env", "nproc", "realpath", "sed", "sort"):
            (self.bin / name).symlink_to(shutil.which(name))
        for name in ("apt-get", "sudo"):
            self.stand_in(name, "echo >installed")
        for name in ("cc", "g++", "pkg-config"):
            self.stand_in(name, "")
        self.stand_in("make", '[ "$1" = --version ] || echo >built')

    def stand_in(self, name, script):
        os.chmod(self.write(f"bin/{name}", f"#!/bin/sh\n{script}\n"), 0o755)

    def run_sh(self, *words, status=0, nvcc=""):
        done = self.call(
            ROOT / "run.sh", *words, status=status, PATH=str(self.bin), NVCC=nvcc, CC="cc"
        )
        self.assertFalse((self.folder / "installed").exists())
        self.assertEqual((self.folder / "built").exists(), status == 0)
        (self.folder / "built").unlink(missing_ok=True)
        return done.stderr

    def test_building_needs_no_mpirun(self):
        self.assertEqual(self.run_sh("--no-install", "build"), "")

    def test_an_old_library_is_named_before_anything_is_installed(self):
        for package, old, oldest, words in [
            ("libcrypto", "1.1.1w", "3.0.0", "OpenSSL 3.0 or later, and this system has 1.1.1w"),
            ("libmicrohttpd", "0.9.8", "0.9.74", "libmicrohttpd 0.9.74 or later"),
        ]:
            script = f'[ "$*" != "--modversion {package}" ] || echo '
            self.stand_in("pkg-config", script + old)
            self.assertIn(words, self.run_sh("build", status=1))
            self.stand_in("pkg-config", script + oldest)
            self.run_sh("--no-install", "build")
        self.stand_in("getconf", "echo glibc 2.28")
        self.assertIn("glibc 2.32 or later", self.run_sh("build", status=1))

    def test_an_old_driver_is_named_and_stops_nothing(self):
        self.stand_in("nvcc", "echo Cuda compilation tools, release 13.0, V13.0.88")
        self.stand_in("nvidia-smi", "echo 550.54.15")
        self.assertIn("driver 580 or later", self.run_sh("--no-install", "build", nvcc="nvcc"))
        self.stand_in("nvidia-smi", "echo 580.65.06")
        self.assertEqual(self.run_sh("--no-install", "build", nvcc="nvcc"), "")

    def test_pip_names_missing_packages_and_installs_none(self):
        self.stand_in("pkg-config", '[ "$2" != gmp ] && [ "$2" != libcjson ]')
        command = [sys.executable, ROOT / "setup.py", "build_program"]
        done = self.call(*command, status=1, PATH=str(self.bin), PYTHONPATH=str(PACKAGES), CC="cc")
        self.assertRegex(done.stderr, "try again: libgmp-dev libcjson-dev\n")
        self.assertFalse((self.folder / "installed").exists())
