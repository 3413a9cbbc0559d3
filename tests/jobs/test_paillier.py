"""vfl paillier, by itself and against the real python-paillier, which run.sh installs."""

import json
import subprocess
import sys
import unittest

from harness import BUILD, VFL, JobTest

sys.path.insert(0, str(BUILD / "python"))
try:
    import phe
    from click.testing import CliRunner
    from phe.command_line import cli, load_public_key
except ImportError:
    phe = None

NUMBERS = [0, 1, -1, 0.1, -2.5, 123456789.125, 1e-60, -3e40, 2**70 + 1, -(10**30)]


def lines(items):
    return "".join(f"{item}\n" for item in items)


class PaillierTest(JobTest):
    def paillier(self, *arguments, to=None):
        printed = self.vfl("paillier", *arguments).stdout
        if to is not None:
            self.write(to, printed)
        return printed

    def keygen(self, bits=1024):
        self.paillier("keygen", "key.json", "--key-bits", bits, to="public.json")

    def decrypt(self, name):
        return [json.loads(line) for line in self.paillier("decrypt", "key.json", name).split()]


class Alone(PaillierTest):
    def test_batches_flow_through_a_pipe(self):
        self.keygen()
        self.write("a.txt", "\ufeff1.5\r\n -2 \r\n1e3\r\n\r\n")
        self.write("b.txt", "4\n0.25\n-1")
        script = """set -o pipefail
            "$0" paillier encrypt public.json a.txt |
            "$0" paillier multiply public.json - b.txt |
            "$0" paillier add public.json - -1 |
            "$0" paillier decrypt key.json -"""
        printed = subprocess.check_output(["bash", "-c", script, VFL], cwd=self.folder, text=True)
        self.assertEqual(printed, "5\n-1.5\n-1001\n")

    def test_results_are_rerandomised(self):
        self.keygen()
        self.paillier("encrypt", "public.json", 7, to="a.json")
        for operation, operand in [("multiply", 1), ("multiply", 0), ("add", "a.json")]:
            twice = {self.paillier(operation, "public.json", "a.json", operand) for _ in range(2)}
            self.assertEqual(len(twice), 2)

    def test_a_key_is_private_and_never_replaced(self):
        self.keygen()
        key, public = self.folder / "key.json", (self.folder / "public.json").read_text()
        before = key.read_text()
        self.assertEqual(key.stat().st_mode & 0o777, 0o600)
        self.assertNotIn(json.loads(before)["p"], public)
        self.assertEqual(self.paillier("keygen", "key.json"), public)
        self.vfl("paillier", "keygen", "key.json", "--key-bits", 2048, status=2)
        self.assertEqual(key.read_text(), before)
        key.chmod(0o644)
        self.assertIn("mode 600", self.vfl("paillier", "encrypt", "key.json", 1).stderr)

    def test_bad_input_is_named_and_nothing_is_printed(self):
        self.keygen()
        self.paillier("encrypt", "public.json", self.write("two.txt", "1\n2\n"), to="two.json")
        key = json.loads((self.folder / "key.json").read_text())
        one = self.paillier("encrypt", "public.json", 1)
        self.write("wrong.json", json.dumps({**key, "q": key["p"]}))
        self.write("lie.json", json.dumps({**key["pub"], "n": "not base64!"}))
        self.write("three.txt", "1\n2\n3\n")
        self.write("gap.txt", "1\n\n3\n")
        self.write("empty.txt", "")
        self.write("wide.txt", "1\n".encode("utf-16"))
        self.write("zero.json", one + '{"v": "0", "e": 0}')
        self.write("cut.json", one + one[:40])
        self.write("far.json", one.replace("-32", "-3200"))
        for arguments, words in [
            ("", "keygen, encrypt"),
            ("add public.json two.json", "use: vfl paillier add"),
            ("encrypt public.json 1 --fast", '"--fast"'),
            ("encrypt public.json 1 --device tpu", "auto, cpu or gpu"),
            ("keygen new.json --key-bits 512", "512"),
            ("encrypt absent.json 1", "cannot read absent.json"),
            ("encrypt two.txt 1", "two.txt"),
            ("encrypt lie.json 1", "base64url"),
            ("decrypt wrong.json two.json", "p q is not n"),
            ("decrypt public.json two.json", "private key"),
            ("encrypt public.json nan", "nan is not a number"),
            ("encrypt public.json 1e999", "too large"),
            ("encrypt public.json 1e300", "too large for this key"),
            ("encrypt public.json gap.txt", "gap.txt: line 2"),
            ("encrypt public.json empty.txt", "empty"),
            ("encrypt public.json wide.txt", "UTF-8"),
            ("decrypt key.json zero.json", "ciphertext 2"),
            ("decrypt key.json cut.json", "ciphertext 2"),
            ("decrypt key.json two.txt", "not encrypted"),
            ("multiply public.json two.json two.json", "needs plain numbers"),
            ("add public.json two.json three.txt", "give as many, or one"),
            ("add public.json two.json far.json", "too far apart"),
        ]:
            with self.subTest(arguments):
                done = self.vfl("paillier", *arguments.split(), status=2)
                self.assertIn(words, done.stderr)
                self.assertEqual(done.stdout, "")
        self.assertFalse((self.folder / "new.json").exists())


@unittest.skipIf(phe is None, "python-paillier is missing: ./run.sh test installs it")
class WithPythonPaillier(PaillierTest):
    def pheutil(self, *words):
        """Its real command line, where a word that ends in .json is a file of this test's."""
        words = [str(self.folder / w) if w.endswith(".json") else w for w in words]
        result = CliRunner(mix_stderr=False).invoke(cli, words, catch_exceptions=False)
        self.assertEqual(result.exit_code, 0, result.stderr)
        return result.stdout

    def load_key(self):
        key = json.loads((self.folder / "key.json").read_text())
        primes = (phe.util.base64_to_int(key[name]) for name in "pq")
        return phe.PaillierPrivateKey(load_public_key(key["pub"]), *primes)

    def exchange_files(self):
        self.paillier("encrypt", "public.json", -1.25, to="ours.json")
        self.write("theirs.json", self.pheutil("encrypt", "public.json", "40.5"))
        self.assertEqual(float(self.pheutil("decrypt", "key.json", "ours.json")), -1.25)
        self.assertEqual(self.decrypt("theirs.json"), [40.5])

        self.paillier("add", "public.json", "ours.json", "theirs.json", to="a.json")
        self.write("b.json", self.pheutil("multiply", "public.json", "a.json", "0.5"))
        self.paillier("multiply", "public.json", "b.json", -3, to="c.json")
        self.write("d.json", self.pheutil("addenc", "public.json", "c.json", "ours.json"))
        self.assertEqual(self.decrypt("d.json"), [(40.5 - 1.25) * 0.5 * -3 - 1.25])

    def exchange_batches(self):
        key = self.load_key()
        theirs = [key.public_key.encrypt(number) for number in NUMBERS]
        objects = (json.dumps({"v": str(x.ciphertext()), "e": x.exponent}) for x in theirs)
        self.write("theirs.json", lines(objects))
        self.write("plain.txt", lines(NUMBERS))
        self.write("reversed.txt", lines(NUMBERS[::-1]))
        self.assertEqual(self.decrypt("theirs.json"), NUMBERS)
        pairs = list(zip(theirs, NUMBERS[::-1], strict=True))
        for operation, operands, expected in [
            ("encrypt", ["plain.txt"], NUMBERS),
            ("add", ["theirs.json", "reversed.txt"], [key.decrypt(a + b) for a, b in pairs]),
            ("multiply", ["theirs.json", "reversed.txt"], [key.decrypt(a * b) for a, b in pairs]),
        ]:
            ours = map(json.loads, self.paillier(operation, "public.json", *operands).splitlines())
            found = [
                key.decrypt(phe.EncryptedNumber(key.public_key, int(x["v"]), x["e"])) for x in ours
            ]
            self.assertEqual(list(map(float, found)), list(map(float, expected)), operation)

    def test_under_our_key(self):
        self.keygen()
        self.exchange_files()
        self.exchange_batches()

    def test_under_our_key_of_the_default_length(self):
        self.paillier("keygen", "key.json", to="public.json")
        self.assertEqual(self.load_key().public_key.n.bit_length(), 2048)
        self.exchange_files()

    def test_under_their_key(self):
        self.pheutil("genpkey", "--keysize", "1024", "key.json")
        self.write("public.json", self.pheutil("extract", "key.json", "-"))
        self.exchange_files()
        self.exchange_batches()

    def test_an_exponent_that_outruns_the_key_is_an_error(self):
        def run(operation, *operands, status=0):
            done = self.vfl("paillier", operation, "long.json", *operands, status=status)
            return done.stderr if status else self.write("result.json", done.stdout)

        run("keygen")
        self.assertIn(
            "overflowed", run("decrypt", run("add", run("encrypt", 1e300), 1e-300), status=2)
        )
        product = run("encrypt", 1)
        for _ in range(34):
            product = run("multiply", product, 0.9)
        self.assertIn("outrun", run("multiply", product, 0.9, status=2))

    def test_both_see_the_same_overflow(self):
        self.keygen()
        key = self.load_key()
        most = key.public_key.max_int
        for sign in (1, -1):
            fits, over = (key.public_key.encrypt(sign * most) + sign * k for k in (0, 1))
            self.write("fits.json", json.dumps({"v": str(fits.ciphertext()), "e": 0}))
            self.write("over.json", json.dumps({"v": str(over.ciphertext()), "e": 0}))
            self.assertEqual(self.decrypt("fits.json"), [sign * most])
            self.assertRaises(OverflowError, key.decrypt, over)
            done = self.vfl("paillier", "decrypt", "key.json", "over.json", status=2)
            self.assertIn("overflowed", done.stderr)
