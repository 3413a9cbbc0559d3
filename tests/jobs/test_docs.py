"""The manual's commands work, and it covers the job's keys and the source tree."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import unittest

from harness import DATASETS, PACKAGES, ROOT, VFL, JobTest
from pooled import synthetic
from relay import free_port

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", DATASETS / "README.md"]
PAGES += sorted((ROOT / "docs").glob("*.md"))
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    return [text for kind, text in FENCE.findall((ROOT / page).read_text()) if kind == language]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def job_keys():
    """The path of each key in fl/job/keys.c; a key of several parties is given as the guest's."""
    table = (ROOT / "fl/job/keys.c").read_text()
    prefixes = {"TOP": "", "HOST": "hosts[].", "PARTY": "guest.", "DATA_PARTY": "guest."}
    return [
        (prefixes.get(place, f"{place.lower()}.") + name, "PARTY" in place)
        for name, place in re.findall(r'\{"(\w+)", VFL_IN_(\w+), VFL_KEY_(?!SECTION)', table)
    ]


class Commands(JobTest):
    """The folder stands in for a checkout. Its programs are the real ones, with a short key."""

    def setUp(self):
        super().setUp()
        (self.folder / "build").mkdir()
        (self.folder / "datasets").symlink_to(DATASETS)
        for name, program in [("run.sh", ROOT / "run.sh"), ("build/vfl", VFL)]:
            script = f"""#!/bin/sh
                [ "$1" != train ] || set -- "$@" --set crypto.key_bits=1024
                NVCC= MAKEFLAGS= exec {shlex.quote(str(program))} "$@"
            """
            os.chmod(self.write(name, script), 0o755)

    def shell(self, script):
        done = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", script],
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        self.assertEqual(done.returncode, 0, done.stdout)
        return done.stdout

    def follow(self, page, first=""):
        """Run a page, and find each line that it quotes, where "..." stands for any text."""
        printed = self.shell(first + "".join(blocks(page, "sh")))
        quoted = "".join(blocks(page, "text")).splitlines()
        self.assertTrue(quoted)
        for line in filter(None, quoted):
            words = r"\s+".join(map(re.escape, line.split())).replace(r"\.\.\.", ".*")
            self.assertRegex(printed, rf"(?m)^\s*{words}$")
        return printed

    def test_the_readme(self):
        first, *others = blocks("README.md", "sh")
        for line in first.splitlines():  # they are slow, and one of them runs this test
            self.assertIn(f"\n{line.split('#')[0].strip()} ||", (ROOT / ".ci/run").read_text())

        self.write("job.json", blocks("README.md", "json")[0])
        guest, host = synthetic(widths=(1, 1))
        guest["defaulted"] = guest.pop("y")
        for name, columns in [("loans.csv", guest), ("bureau.csv", host)]:
            rows = [("customer", *columns), *zip(range(120), *columns.values(), strict=True)]
            self.write(name, "".join(",".join(map(str, row)) + "\n" for row in rows))
        self.shell("".join(others))
        predictions = (self.out / "loans/guest/predictions.csv").read_text()
        self.assertEqual(len(predictions.splitlines()), 1 + 120)

    @unittest.skipUnless(shutil.which("curl"), "the tutorial needs curl")
    def test_the_tutorial(self):
        (self.folder / "build/vfl").unlink()  # a standing host refuses the short key
        (self.folder / "build/vfl").symlink_to(VFL)
        first = f"PORT={free_port()} HTTP_PORT={free_port()}\n"
        first += "trap 'jobs -p | xargs -r kill' EXIT\n"
        printed = self.follow("docs/tutorial.md", first)
        self.assertNotIn("warning:", printed)

        results = self.out / "tutorial/results/guest"
        with open(results / "predictions.csv", newline="") as file:
            predicted = next(csv.DictReader(file))
        (decision,) = (results / "decisions.jsonl").read_text().splitlines()
        served = json.loads(decision)["answer"]
        self.assertAlmostEqual(served["points"], float(predicted["points"]), delta=1e-4)

        summary = json.loads((results / "summary.json").read_text())
        self.assertAlmostEqual(summary["advantage"]["with"], 0.71, delta=0.01)
        self.assertAlmostEqual(summary["advantage"]["without"], 0.63, delta=0.01)
        self.assertGreater(summary["coverage"]["unmatched"], summary["coverage"]["matched"])

    def test_the_scorecard_page(self):
        (self.folder / "configs").symlink_to(ROOT / "configs")
        self.follow("docs/scorecards.md")

    def test_the_python_page(self):
        (script,) = blocks("docs/python.md", "python")
        paths = {"PYTHONPATH": f"{ROOT}/fl/python:{PACKAGES}", "VFL_PROGRAM": str(VFL)}
        done = self.run_command([sys.executable, "-c", script + "print(len(scores))"], **paths)
        self.assertRegex(done.stdout, r"'gain': 0\.1\d*, 'low': 0\.\d.*\n100\n")

    def test_the_library_page(self):
        self.follow("docs/library.md", first='PATH="$PWD/build:$PATH"\n')

    def test_the_job_for_users_of_fate(self):
        job, more = map(json.loads, blocks("docs/from-fate.md", "json"))
        for party in ("guest", "host"):
            self.write(f"breast_hetero_{party}.csv", (DATASETS / f"breast_{party}.csv").read_text())
        path = self.write_job(job | more)
        self.vfl("train", path, "--set", "crypto.key_bits=1024", "--set", "train.max_passes=2")
        self.assertEqual(self.read("breast_hetero/guest", "summary.json")["passes"], 2)


class Coverage(unittest.TestCase):
    def test_the_job_file_page_has_a_row_for_every_key_and_no_other(self):
        page = (ROOT / "docs/job-file.md").read_text()
        keys = [path.split(".")[1] if shared else path for path, shared in job_keys()]
        self.assertGreater(len(keys), 40)
        self.assertCountEqual(re.findall(r"^\| `([^`]+)` \|", page, re.MULTILINE), keys)

    def test_the_keys_that_pages_name_exist(self):
        known = {path for path, _ in job_keys()}
        known |= {path.replace("guest.", "hosts[].") for path, shared in job_keys() if shared}
        sections = r"guest|hosts\[\]|model|train|validation|crypto|privacy|scorecard|serve"
        named = rf"`((?:{sections})\.(?!json|csv|sql|[ch]`)\w+)`"
        for page in PAGES:
            self.assertLessEqual(
                set(re.findall(named, page.read_text())),
                known | {"guest.allow_small_batches"} if page.name == "CHANGELOG.md" else known,
                page.name,
            )

    def test_the_architecture_names_every_folder(self):
        page = (ROOT / "docs/architecture.md").read_text()
        for top in ("core", "fl", "gpu"):
            for folder in (ROOT / top).iterdir():
                if folder.is_dir():
                    self.assertIn(f"`{top}/{folder.name}`", page)

    def test_the_source_files_that_pages_name_exist(self):
        for page in PAGES:
            for path in re.findall(r"`((?:core|fl|gpu|tests)/[\w./]+)`", page.read_text()):
                self.assertTrue((ROOT / path).exists(), f"{page.name} names {path}")

    def test_links_lead_somewhere(self):
        for page in PAGES:
            for link in re.findall(r"\]\((?!https?:)([^)]+)\)", FENCE.sub("", page.read_text())):
                name, _, anchor = link.partition("#")
                target = page.parent / name if name else page
                with self.subTest(page=page.name, link=link):
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(target))

    def test_the_manual_stays_short(self):
        pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
        self.assertLess(sum(len(page.read_text().split()) for page in pages), 24_000)

    def test_the_readme_lists_every_page(self):
        for page in PAGES[1:]:
            self.assertIn(f"]({page.relative_to(ROOT)})", PAGES[0].read_text())
