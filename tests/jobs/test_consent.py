"""Who may know what: the consents that a job needs, the guards between companies, and the
ledger."""

import copy
import hashlib
import json
import shutil
import sqlite3
import struct
import subprocess
import time

from harness import DATASETS, ROOT, VFL
from parties import Party
from relay import free_port
from tables import TableTest, logistic, np

SHARE = "guest.share_model=true"
WARN = "privacy.policy=warn"
DIFFERS = "will differ from a plain fit"
RELEASED = ROOT / "tests/released/a93e7dc"


class ConsentTest(TableTest):
    policy = "refuse"

    def simple(self, rows=600, guest=None, host=None, **keys):
        """One normal column a side, and any others that are given."""
        draw = np.random.default_rng(2)
        self.a, self.b = draw.normal(size=(2, 3000))
        self.y = logistic(draw, self.a + self.b)
        ours = {"y": self.y[:rows], "a": self.a[:rows]} | (guest or {})
        self.use(ours, {"b": self.b[:rows]} | (host or {}), **keys)

    def pinned(self):
        """The job with an identity and an address for each party, and their names."""
        job = copy.deepcopy(self.job)
        if len(job["hosts"]) == 1:
            job.setdefault("protocol", "two_party")
        entries = {"guest": job["guest"]}
        for k, host in enumerate(job["hosts"]):
            entries[host.setdefault("name", f"host{k + 1}" if k else "host")] = host
        if job.get("protocol") != "two_party":
            entries["arbiter"] = job.setdefault("arbiter", {})
        for name, entry in entries.items():
            entry["identity"] = self.vfl("identity", f"{name}.key").stdout.strip()
            entry["identity_file"] = f"{name}.key"
            entry["address"] = f"127.0.0.1:{free_port()}"
        return job, list(entries)

    def start(self, *settings, **own):
        """Start each party on its own. `own` gives a party's settings that the others lack."""
        job, names = self.pinned()
        path = self.write_job(job, "apart.json")
        parties = {}
        for name in names:
            options = [f"--set={setting}" for setting in (*settings, *own.get(name, ()))]
            command = [VFL, "train", path, "--party", name, *options]
            parties[name] = Party(self, command, self.folder / f"{name}.log")
        return parties

    def apart(self, *settings, status=0, **own):
        """Train between companies, and give what each party said."""
        return {name: party.ends(status) for name, party in self.start(*settings, **own).items()}

    def bounds(self, party):
        """The clipping bounds of each column that has any."""
        columns = self.read(party, "model.json")["preprocessing"]["columns"]
        return {c["name"]: (c["lower"], c["upper"]) for c in columns if c.get("upper") is not None}

    def names(self, party):
        return {n for n, w in self.read(party, "model.json")["coefficients"].items() if w != 0}


class Needs(ConsentTest):
    SUMS = {
        "model.l1": ["model.l1=0.01"],
        "validation.l1": ["validation.folds=2", "validation.l1=[0, 0.01]"],
        "model.max_vif": ["model.max_vif=5"],
        '"adagrad"': ["train.solver=adagrad"],
        '"rmsprop"': ["train.solver=rmsprop"],
        '"adam"': ["train.solver=adam"],
        '"monotone"': ["hosts.0.monotone=up"],
        '"woe"': ["hosts.0.bins=4", "hosts.0.binning=woe"],
        '"min_iv"': ["hosts.0.bins=4", "hosts.0.min_iv=0.1"],
        "standard_errors": ["guest.bins=4", "guest.binning=woe", "model.standard_errors=true"],
    }

    def check(self, *settings, status=0):
        return self.run_job("check", "--party=guest", *settings, status=status)

    def test_check_names_the_key_and_who_must_set_it(self):
        self.simple()
        for name, settings in self.SUMS.items():
            with self.subTest(name):
                said = self.check(*settings, status=2)
                self.assertIn(name, said)
                self.assertIn('"host" must set hosts.0.disclose to "sums"', said)
                self.check(*settings, "hosts.0.disclose=sums")
                self.check(*settings, "hosts.0.disclose=model")
        for key in ("hosts.0.disclose_reasons=true", "hosts.0.disclose_columns=true"):
            self.assertIn("the guest must set guest.share_model", self.check(key, status=2))
            self.check(key, SHARE)
        self.check("hosts.0.disclose_columns=true", "hosts.0.disclose=model")
        self.check("hosts.0.disclose_reasons=true", "hosts.0.disclose=model", status=2)

    def test_the_guests_own_settings_need_nothing(self):
        self.simple(guest={"w": 1 + np.arange(600) % 2})
        for settings in (
            ["guest.monotone=up"],
            ["guest.bins=4", "guest.binning=woe", "guest.min_iv=0.01"],
            ["guest.weight=w"],
            ["hosts.0.bins=4", "model.standard_errors=true"],
            ["train.solver=momentum", "train.batch_size=200"],
            ["validation.folds=2", "validation.l1=[0]"],
            ["privacy.label_epsilon=1", "guest.share_model=false"],
        ):
            with self.subTest(settings):
                self.check(*settings)

    def test_all_refuse_before_any_file_is_read(self):
        self.simple(protocol="arbiter", model={"l1": 0.01})
        for name in ("guest.csv", "host0.csv"):
            (self.folder / name).unlink()
        said = self.apart(status=2, guest=["hosts.0.disclose=sums"])  # the host's copy decides
        for text in said.values():
            self.assertRegex(text, r'hosts(\.0|\[\])\.disclose to "sums"')
        said = self.apart("model.l1=0", status=2, host=["hosts.0.disclose_reasons=true", SHARE])
        for text in said.values():
            self.assertIn("set guest.share_model", text)

    def test_one_hosts_own_consent_is_enough(self):
        self.simple(model={"l1": 0.01})
        self.apart(host=["hosts.0.disclose=sums"])
        self.assertEqual(self.names("guest"), {"a"})

    def test_the_host_that_lacks_the_key_is_named(self):
        self.simple(model={"l1": 0.01})
        self.job["hosts"] = [{"disclose": "sums"}, {"name": "shop"}]
        self.assertIn('"shop" must set hosts.1.disclose', self.check(status=2))

    def test_one_machine_says_what_would_differ(self):
        self.simple(model={"l1": 0.01})
        for command in ("check", "train"):
            said = self.run_job(command)
            self.assertEqual(said.count("no privacy guard applies"), 1)
            self.assertEqual(said.count("would be refused, because model.l1"), 1)
            self.assertIn("must set", self.run_job(command, "hosts.0.disclose=nothing", status=2))
        self.assertNotIn("refused,", self.run_job("check", "hosts.0.disclose=sums"))

    def test_check_prints_who_learns_what(self):
        self.simple()
        for words in ("on one machine", "(disclose: model)", "(share_model: true)"):
            self.assertIn(words, self.run_job("check"))
        closed = ("between companies", "(disclose: nothing)", "nothing of the labels", "100 people")
        for said in (self.check(), self.run_job("check", "hosts.0.data=null")):
            for words in closed:
                self.assertIn(words, said)
        self.assertIn(f"ledger is in {self.state}", self.check("privacy.label_epsilon=1"))


class HostsGuards(ConsentTest):
    def test_one_machine_refuses_and_alters_nothing(self):
        a = np.r_[1000, self.draw.normal(size=39)]
        tags = ["rare"] + ["x", "y", "z"] * 13
        self.use(
            {"y": [0, 1] * 20, "a": a, "tag": tags},
            {"b": a[::-1], "kind": tags[::-1]},
            model={"l2": 0.1},
            validation={"fraction": 0.1},
        )
        self.run_job("fit")
        plain = self.pooled()
        self.assertNotIn(DIFFERS, self.run_job("train"))
        self.assert_near(self.pooled(), plain)
        self.assertFalse(self.state.exists())

    def test_a_small_validation_set_is_refused_between_companies(self):
        self.simple(validation={"fraction": 0.02})
        self.assertIn("fewer than 20", self.apart(WARN, status=2)["guest"])

    def test_a_host_refuses_a_small_join(self):
        self.simple(99)
        said = self.apart(status=2, guest=["hosts.0.min_rows=0"])
        self.assertIn("99 people, and hosts.0.min_rows is 100", said["host"])
        self.assertIn("min_rows", said["guest"])
        self.assertIn("min_rows", self.run_job("check", "--party=host", status=2))
        self.assertIn("min_rows", self.run_job("train", "hosts.0.min_rows=100", status=2))
        self.apart(host=["hosts.0.min_rows=99"])

    def test_min_rows_counts_people(self):
        self.simple(guest={"family": np.arange(600) // 10})
        self.assertIn("has 60 people", self.apart("guest.group=family", status=2)["host"])

    def test_the_guest_touches_only_the_cells_at_fault(self):
        tail = np.r_[500, self.draw.normal(size=599)]
        # A row holds a third of this column's variance, which is high but singles nobody out.
        heavy = np.r_[self.draw.normal(size=599), 17]
        tags = ["x", "y", "z"] * 198 + ["few"] * 4 + ["one", "two"]
        kinds = ["p", "q"] * 148 + ["few"] * 4 + ["p", "q"] * 150
        flag = np.arange(600) == 7
        self.simple(
            guest={"tail": tail, "heavy": heavy, "tag": tags, "kind": kinds, "flag": flag * 1},
            host={"far": np.roll(tail, 5), "town": np.roll(tags, 9)}
            | {f"b{k}": self.draw.normal(size=600) for k in range(2)},
        )
        said = self.apart()
        self.assertIn(DIFFERS, said["guest"])
        self.assertNotIn(DIFFERS, said["host"])
        self.assertEqual(self.bounds("guest").keys(), {"tail"})
        self.assertEqual((tail > self.bounds("guest")["tail"][1]).sum(), 1)
        self.assertEqual((tail < self.bounds("guest")["tail"][0]).sum(), 0)
        expected = {"a", "tail", "heavy", "tag=y", "tag=z", "tag=(other)", "kind=p", "kind=q"}
        self.assertEqual(self.names("guest"), expected)
        self.assertEqual(self.bounds("host"), {})

        self.assertIn(DIFFERS, self.apart(guest=[WARN])["guest"])  # the host's policy decides
        self.assertNotIn(DIFFERS, self.apart(host=[WARN])["guest"])
        self.assertLessEqual({"tag=one", "flag"}, self.names("guest"))

    def test_the_guest_cannot_read_scores_from_levels_of_one_row(self):
        def scores_read():
            """At the optimum, a level's coefficient is its one row's residual."""
            model, read = self.pooled(), 0
            for i in range(20):
                w = model.get(f"tag=r{i}", 0)
                mean = self.y[i] - 0.01 * w * (1 - 1 / 600)
                if w != 0:
                    own = w + model["a"] * self.a[i] + model["intercept"]
                    theirs = np.log(mean / (1 - mean)) - own
                    read += abs(theirs / model["b"] - self.b[i]) < 0.05
            return read

        tags = [f"r{i}" if i < 20 else "common" for i in range(600)]
        self.simple(guest={"tag": tags}, model={"l2": 0.01})
        self.job["guest"] |= {"base_levels": {"tag": "common"}, "share_model": True}
        self.apart(host=[WARN])
        self.assertGreater(scores_read(), 15)
        self.apart()
        self.assertEqual(scores_read(), 0)

    def test_a_host_caps_the_passes(self):
        self.simple()
        said = self.apart(status=2, guest=["hosts.0.max_passes=100"], host=["hosts.0.max_passes=2"])
        self.assertIn("max_passes", said["guest"])

    def test_the_guards_hold_with_shards_weights_dates_and_folds(self):
        days = np.repeat(["2025-01-15", "2025-02-15"], [450, 150])
        tail = np.r_[500, self.draw.normal(size=599)]
        towns = ["small"] * 9 + ["city", "port", "isle"] * 197
        self.simple(
            guest={"tail": tail, "w": np.arange(1, 601) % 4, "day": days},
            host={"town": towns},
            validation={"after": "2025-01", "folds": 2},
            model={"l2": 0.1},
            protocol="arbiter",
            shards=2,
        )
        self.apart("guest.weight=w", "guest.date=day", SHARE)
        self.assertEqual(self.bounds("guest").keys(), {"tail"})
        self.assertIn("town=(other)", self.names("host"))

    def test_two_columns_that_differ_in_one_row_lose_one_cut(self):
        first = self.draw.normal(size=600)
        second = first.copy()
        second[np.abs(first + 0.5).argmin()] = 0.5
        self.simple(guest={"first": first, "second": second})
        bins = 'guest.bins={"first": [-1, 0, 1], "second": [-2, 0, 2]}'
        self.apart(bins, "model.l2=0.01")
        self.assertEqual(len(self.names("guest")), 1 + 5)
        self.assertEqual(len([name for name in self.names("guest") if name.endswith("0")]), 1)
        self.assertIn(
            "pooled in", self.run_job("check", "--party=guest", bins, "guest.binning=woe")
        )

    def test_a_level_must_hide_in_every_fold_and_among_people(self):
        tags = ["rare"] * 8 + ["x", "y", "z", "z"] * 148
        self.simple(guest={"tag": tags, "family": np.maximum(np.arange(600), 7)})
        self.assertNotIn(DIFFERS, self.run_job("check", "--party=guest", "guest.exclude=family"))
        for settings in (["guest.group=family"], ["guest.exclude=family", "validation.folds=5"]):
            self.assertIn("pooled in: tag", self.run_job("check", "--party=guest", *settings))

    def test_many_small_levels_are_pooled_rather_than_refused(self):
        tags = [f"t{i // 4}" for i in range(300)] + ["x", "y"] * 150
        self.simple(guest={"tag": tags})
        self.job["hosts"][0]["data"] = self.table("flags.csv", {"b": (self.b[:600] > 0) * 1})
        self.assertIn("pooled in: tag", self.apart()["guest"])
        self.assertEqual(self.names("guest"), {"a", "tag=y", "tag=(other)"})

    def test_an_amount_may_not_dwarf_all_the_others(self):
        amounts = self.draw.gamma(2, 50, 600).round(2)
        for largest, status in ((1500, 0), (50000, 2)):
            self.simple(guest={"y": np.r_[largest, amounts[1:]]})
            said = self.apart("model.family=gaussian", status=status)["guest"]
            self.assertEqual("of the variance" in said, status == 2)

    def test_a_refusal_tells_the_host_no_cause(self):
        heard = set()
        wide = {f"x{j}": self.draw.normal(size=600) for j in range(230)}
        for cause, columns in (
            ("so much of the weight", {"w": np.r_[30, np.ones(599)]}),
            ("no figure may cover fewer than 20", {"w": np.r_[np.full(10, 1e3), np.ones(590)]}),
            ("enough for 225", {"w": np.ones(600)} | wide),
        ):
            self.simple(guest=columns, host={"c": self.draw.normal(size=600)})
            said = self.apart("guest.weight=w", status=2)
            self.assertIn(cause, said["guest"])
            heard.add(said["host"].splitlines()[-1])
        self.assertEqual(len(heard), 1, heard)

    def test_a_refit_needs_no_key(self):
        self.simple(600)
        self.apart()
        self.simple(666)
        self.apart()
        self.simple(666, guest={"y": np.r_[1 - self.y[0], self.y[1:666]]})
        self.apart()
        self.assertEqual(self.summary["rows"], 666)
        self.assertFalse(self.state.exists())

    def test_a_ten_bin_scorecard_needs_no_key(self):
        self.simple(validation={"fraction": 0.3}, train={"max_passes": 1})
        self.job["guest"] = {"label": "Class", "event": "bad"}
        for name, party in ("guest", self.job["guest"]), ("host", self.job["hosts"][0]):
            party |= {"data": str(DATASETS / f"lending_club_{name}.csv.gz"), "bins": 10}
        parties = self.start()  # the guards come before the first pass
        self.assertNotIn(DIFFERS, parties["guest"].ends(3) + parties["host"].ends())
        self.assertEqual(self.summary["passes"], 1)


class SharedModel(ConsentTest):
    def test_a_host_pools_levels_and_bins_of_under_twenty_people(self):
        towns = ["small"] * 19 + ["fair"] * 20 + ["city", "port", "city"] * 187
        count = np.r_[np.full(12, np.nan), np.full(15, 9), np.arange(573) % 2]
        flag = (np.arange(600) < 19) * 1
        far = np.r_[500, self.draw.normal(size=599)]
        self.simple(host={"town": towns, "count": count, "flag": flag, "far": far})
        bins = 'hosts.0.bins={"count": [1, 5]}'
        said = self.apart(bins, "model.l2=0.01", guest=[SHARE])
        self.assertIn(DIFFERS, said["guest"])
        self.assertIn(DIFFERS, said["host"])
        expected = {"b", "far", "count<1", "town=port", "town=(other)"}
        self.assertEqual(self.names("host"), expected)
        self.assertEqual(self.bounds("host"), {})
        for settings in ([], [SHARE, WARN], ["privacy.label_epsilon=5"]):
            self.assertNotIn(DIFFERS, self.run_job("check", "--party=host", bins, *settings))

    def test_a_level_counts_people_and_not_rows(self):
        towns = ["small"] * 30 + ["city", "port", "isle"] * 190
        self.simple(guest={"family": np.arange(600) // 2}, host={"town": towns})
        self.assertNotIn(DIFFERS, self.apart(SHARE, "guest.exclude=family")["host"])
        self.assertIn("pooled in: town", self.apart(SHARE, "guest.group=family")["host"])

    def test_a_model_with_too_many_coefficients_is_not_shared(self):
        self.simple(host={f"h{j}": self.draw.normal(size=600) for j in range(20)})
        said = self.apart(status=2, guest=[SHARE], host=[WARN])
        self.assertIn("21 coefficients, but the labels hold enough for 18", said["guest"])
        self.assertNotIn("coefficients", said["host"])
        self.assertEqual(self.query("SELECT * FROM cohorts"), [])
        self.assertIn("up to 18 coefficients", self.run_job("check", "--party=guest", SHARE))
        self.assertIn("could work out labels", self.apart(guest=[SHARE, WARN])["guest"])

    def test_nearly_the_same_rows_are_refused_in_any_folder_and_beside_any_host(self):
        self.simple(600)
        self.apart(SHARE)
        self.apart(SHARE)
        self.assertEqual(self.query("SELECT host, rows FROM cohorts"), [("host", 600)])

        self.simple(620)
        elsewhere = f"output={self.folder / 'far' / 'away'}"
        self.assertIn("difference of two", self.apart(SHARE, elsewhere, status=2)["guest"])
        self.job["hosts"].insert(0, {"name": "shop", "data": "host0.csv"})
        self.job["hosts"][1]["name"] = "host"
        self.assertIn('"host" could work out', self.apart(SHARE, status=2)["guest"])
        del self.job["hosts"][1]
        self.apart(SHARE)
        self.simple(900)
        self.apart(SHARE)


class Ledger(ConsentTest):
    def spend(self, epsilon, *settings):
        self.run_job("train", f"privacy.label_epsilon={epsilon}", "model.l2=1", *settings)
        return self.summary["label_privacy"]["epsilon_spent"]

    def released(self, name):
        """The released job of this name, with its outputs."""
        for file in ("guest.csv", "host.csv", "second.csv"):
            shutil.copy(RELEASED / file, self.folder)
        shutil.copytree(RELEASED / name, self.out)
        self.job = json.loads((RELEASED / f"{name}.json").read_text()) | {"output": str(self.out)}

    def test_epsilon_adds_up_by_host_wherever_the_output_is(self):
        self.simple(200)
        self.assertEqual(self.spend(1), 1)
        self.out = self.folder / "far" / "away"
        self.assertEqual(self.spend(2), 3)
        self.assertEqual(self.spend(4, "hosts.0.name=shop"), 4)
        self.assertEqual(self.spend(2, "hosts.1.name=shop", "hosts.1.data=host0.csv"), 6)
        self.assertEqual(self.spend(1, f"state={self.folder / 'other'}"), 1)
        self.assertFalse((self.out / "guest/cohorts.json").exists())

    def test_a_run_waits_for_the_ledger(self):
        self.simple(200, privacy={"label_epsilon": 1}, model={"l2": 1})
        self.spend(1)
        lock = sqlite3.connect(self.state / "state.db", isolation_level=None)
        lock.execute("BEGIN IMMEDIATE")
        runs = [
            Party(self, [VFL, "train", "job.json", f"--set=output={k}"], self.folder / f"{k}.log")
            for k in range(3)
        ]
        time.sleep(1)
        with self.assertRaises(subprocess.TimeoutExpired):
            runs[0].process.wait(0)
        lock.close()
        for run in runs:
            run.ends()
        self.assertEqual(self.spend(1), 5)

    def test_damage_stops_the_run_and_the_file_is_left_alone(self):
        self.simple(200)
        self.spend(1)
        path = self.state / "state.db"
        whole = path.read_bytes()
        self.query("PRAGMA user_version = 2")
        for damaged in (
            path.read_bytes(),
            b"",
            whole[:20],
            whole[:4096] + bytes(len(whole) - 4096),
        ):
            path.write_bytes(damaged)
            said = self.run_job("train", "privacy.label_epsilon=1", status=2)
            self.assertIn("state.db is damaged", said)
            self.assertEqual(path.read_bytes(), damaged)
        path.write_bytes(whole)
        self.assertEqual(self.spend(1), 2)

    def test_a_ledger_in_json_is_taken_over_once(self):
        self.simple(200)
        digest = hashlib.blake2b(b"host", digest_size=16).hexdigest()
        run = {"date": "2026-01-01T00:00:00Z", "noise": "ab" * 16, "epsilon": 3, "delta": 1e-6}
        path = self.state / "ledger" / f"{digest}.json"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps({"format": 1, "host": "host", "runs": [run | {"delta": None}]}))
        self.assertIn(path.name, self.run_job("train", "privacy.label_epsilon=1", status=2))
        path.write_text(json.dumps({"format": 1, "host": "host", "runs": [run]}))
        self.assertEqual([self.spend(1), self.spend(1)], [4, 5])

    def test_the_default_folder(self):
        self.simple(200, privacy={"label_epsilon": 1}, model={"l2": 1})
        command = [VFL, *self.words("train")]
        self.run_command(command, XDG_STATE_HOME="", HOME=str(self.folder))
        self.assertEqual((self.folder / ".local/state/vfl/state.db").stat().st_mode & 0o777, 0o600)
        self.assertIn('"state"', self.run_command(command, 2, XDG_STATE_HOME="", HOME="").stderr)
        said = self.run_command(command, 1, XDG_STATE_HOME=str(self.folder / "guest.csv")).stderr
        self.assertIn('"state"', said)

    def test_the_epsilon_in_a_cohorts_file_is_taken_over_once(self):
        self.released("noisy")
        before = (self.out / "guest/cohorts.json").read_text()
        self.assertEqual(self.spend(1), 2 + 1)
        self.assertEqual(self.spend(1), 2 + 2)
        self.assertEqual((self.out / "guest/cohorts.json").read_text(), before)
        shutil.rmtree(self.out)
        self.assertEqual(self.spend(1), 2 + 3)

    def test_a_cohort_of_several_hosts_is_taken_over_for_each(self):
        self.released("hosts")
        (old,) = self.read("guest", "cohorts.json")["cohorts"]
        self.spend(1)
        rows = self.query("SELECT host, sketch FROM cohorts")
        found = {host: list(struct.unpack("<1024d", sketch)) for host, sketch in rows}
        self.assertEqual(found, {"bureau": old["sketch"], "shop": old["sketch"]})

    def test_a_cohorts_file_still_refuses_nearly_the_same_rows(self):
        self.released("two_party")
        job, _ = self.pinned()
        cohorts = self.read("guest", "cohorts.json")
        key = job["hosts"][0]["identity"].encode() + b"\0"
        cohorts["cohorts"][0]["hosts"] = hashlib.blake2b(key, digest_size=16).hexdigest()
        (self.out / "guest/cohorts.json").write_text(json.dumps(cohorts))
        lines = (self.folder / "guest.csv").read_text().splitlines(keepends=True)
        self.write("guest.csv", "".join(lines[:-5]))
        self.assertIn("only about 5 rows differ.", self.apart(SHARE, status=2)["guest"])
