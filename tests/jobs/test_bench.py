"""vfl bench: what it reports and what it refuses. No test depends on a speed."""

import json

from harness import JobTest

OPERATIONS = [
    "encrypt_table",
    "encrypt_full",
    "decrypt",
    "add",
    "multiply_32",
    "to_wire",
    "from_wire",
    "matrix_vector",
]


class BenchTest(JobTest):
    def test_table_and_json_cover_every_operation_of_every_cpu_back_end(self):
        done = self.vfl("bench", "--device", "cpu", "--key-bits", 1024, "--json", "bench.json")
        report = json.loads((self.folder / "bench.json").read_text())
        self.assertEqual(report["format_version"], 1)
        self.assertEqual(report["key_bits"], 1024)
        self.assertIsNone(report["gpu"])
        self.assertIn(
            f"1024 bits, {report['threads']} threads of {report['processor']}", done.stdout
        )

        back_ends = report["back_ends"]
        names = [entry["name"] for entry in back_ends]
        self.assertIn(names, (["reference", "ifma", "gmp"], ["reference", "gmp"]))
        self.assertIn("\nifma: ", done.stdout)
        for operation in OPERATIONS:
            self.assertEqual(done.stdout.count(f"\n  {operation} "), len(names))
        for entry in back_ends:
            self.assertEqual(list(entry["per_second"]), OPERATIONS)
            for operation, rate in entry["per_second"].items():
                baseline = back_ends[0]["per_second"][operation]["median"]
                self.assertTrue(0 < rate["minimum"] <= rate["median"] <= rate["maximum"], rate)
                self.assertGreaterEqual(rate["runs"], 3)
                self.assertAlmostEqual(rate["times_reference"], rate["median"] / baseline)

    def test_bad_options_are_named(self):
        for arguments, words in [
            (["--device", "tpu"], '"tpu"'),
            (["--key-bits", "2048x"], "1024, 2048, 3072 or 4096"),
            (["--json"], "--json needs a value"),
            (["--fast"], '"--fast"'),
        ]:
            with self.subTest(arguments):
                self.assertIn(words, self.vfl("bench", *arguments, status=2).stderr)

    def test_an_unwritable_report_is_found_before_timing(self):
        done = self.vfl("bench", "--json", "missing/bench.json", status=1)
        self.assertIn("missing/bench.json", done.stderr)
        self.assertEqual(done.stdout, "")
