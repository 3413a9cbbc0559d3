"""The uplift and its interval, who is held out, and how few people a figure may cover."""

from tables import TableTest, logistic, np


def placements(scores, y, weights):
    """Each row's influence on the AUC, from every pair of rows."""
    events, others = weights * y / (weights @ y), weights * (1 - y) / (weights @ (1 - y))
    wins = (np.sign(scores[:, None] - scores) + 1) / 2
    auc = events @ wins @ others
    return events * (wins @ others - auc) + others * (events @ wins - auc)


class UpliftTest(TableTest):
    def held_out(self):
        return np.array([int(row["id"]) for row in self.rows("guest", "held_out.csv")])

    def half_width(self):
        return (self.summary["uplift"]["high"] - self.summary["uplift"]["low"]) / 2


class Interval(UpliftTest):
    def test_it_is_delong_s_by_person(self):
        person = np.repeat(np.arange(800), 2)
        a, b = self.draw.normal(size=1600), self.draw.normal(size=800)[person]
        y = logistic(self.draw, a + b + self.draw.normal(0, 2, 800)[person] - 1)
        weights = self.draw.choice([1.0, 3.0], 1600)
        for columns, keys, people, w in (
            ({}, {"group": "id"}, np.arange(1600), np.ones(1600)),
            ({"who": person, "w": weights}, {"group": "who", "weight": "w"}, person, weights),
        ):
            self.use({"y": y, "a": a} | columns, {"b": b}, guest=keys, validation={"fraction": 0.4})
            for _ in self.each_way():
                held, model = self.held_out(), self.pooled()
                joint = placements((model["a"] * a + model["b"] * b)[held], y[held], w[held])
                gains = np.bincount(people[held], joint - placements(a[held], y[held], w[held]))
                self.assertAlmostEqual(self.half_width() / np.linalg.norm(gains), 1.96, delta=0.08)

    def test_every_protocol_agrees_on_several_classes(self):
        a, b = self.draw.normal(size=(2, 1000))
        y = np.digitize(a + b + self.draw.logistic(size=1000), [-1, 1])
        self.use({"y": y, "a": a}, {"b": b}, validation={"fraction": 0.5})
        widths = [self.half_width() for _ in self.each_way()]
        self.assert_near(np.array(widths) / widths[0], 1, 0.02)

    def test_an_amount_s_is_near_a_bootstrap_s(self):
        a, b, noise = self.draw.normal(size=(3, 3000))
        y = a + b + noise
        self.use({"y": y, "a": a}, {"b": b}, model={"family": "gaussian"})
        for _ in self.each_way("validation.fraction=0.5"):
            rows = self.draw.choice(self.held_out(), size=(500, len(self.held_out())))
            gains = ((b + noise) ** 2 - noise**2)[rows].mean(axis=1) / y[rows].var(axis=1)
            self.assertAlmostEqual(self.half_width() / gains.std(), 1.96, delta=0.45)


class Gain(UpliftTest):
    def test_two_parties_measure_both_models_alike(self):
        a, noise = self.draw.normal(size=(2, 12000))
        self.use({"y": logistic(self.draw, 1.5 * a - 1), "a": a}, {"noise": noise})
        gains = []
        for _ in self.each_way("validation.fraction=0.3", "align=same_order"):
            training = self.summary["metrics"]["auc"] - self.summary["baseline_metrics"]["auc"]
            gains.append([self.summary["uplift"]["gain"], training])
            self.assert_near(gains[-1], gains[0], 3e-4)

    def test_the_cost_of_label_noise_is_not_blamed_on_the_host(self):
        x = self.draw.normal(size=(1500, 12))
        guest = {f"x{j}": x[:, j] for j in range(12)} | {"y": logistic(self.draw, 2 * x[:, 0])}
        self.use(guest, {"noise": self.draw.normal(size=1500)}, validation={"fraction": 0.4})
        self.run_job("fit")
        exact = self.summary["uplift"]["without"]
        for setting in ("protocol=arbiter", "protocol=two_party", "train.solver=adam"):
            self.run_job("train", setting, "privacy.label_epsilon=0.02", status=None)
            cost = self.summary["label_privacy"]["cost"]
            self.assert_near(cost["without_noise"], exact, 1e-3)
            self.assert_near(cost["with_noise"], self.summary["uplift"]["without"], 0.01)
            self.assertGreater(cost["loss"], 0.01)
            self.assertIn(
                "The joint model has the noise", (self.out / "guest/report.html").read_text()
            )


class Split(UpliftTest):
    def test_a_person_s_side_depends_on_the_id_and_the_seed_alone(self):
        a, b = self.draw.normal(size=(2, 600))
        self.use({"y": logistic(self.draw, a), "a": a}, {"b": b}, validation={"fraction": 0.3})
        self.run_job("fit")
        held = set(self.held_out())
        self.assertAlmostEqual(len(held), 180, delta=35)
        kept = self.draw.permutation(600)[25:]
        self.table("host0.csv", {"id": kept, "b": b[kept]})
        for _ in self.each_way("validation.folds=2"):
            self.assertEqual(set(self.held_out()), held & set(kept))
        self.run_job("fit", "train.seed=1")
        self.assertLess(len(set(self.held_out()) & held), 90)

    def test_a_validation_file_at_the_host_alone_is_refused(self):
        a, b = self.draw.normal(size=(2, 200))
        self.use({"y": logistic(self.draw, a), "a": a}, {"b": b})
        for said in self.each_way("hosts.0.validation=host0.csv", status=2):
            self.assertIn("the guest, who has the labels, has none", said)


class FewPeople(UpliftTest):
    def setUp(self):
        super().setUp()
        a, self.b = self.draw.normal(size=(2, 600))
        self.guest = {"id": np.arange(600), "y": logistic(self.draw, a + self.b), "a": a}

    def validate_on(self, rows, columns, **keys):
        guest = self.guest | columns
        self.use({k: v[:400] for k, v in guest.items()}, {"b": self.b}, guest=keys)
        later = self.table("later.csv", {k: v[400 : 400 + rows] for k, v in guest.items()})
        return f"guest.validation={later}"

    def test_a_validation_file_needs_twenty(self):
        for rows, columns, keys in (
            (19, {}, {}),
            (190, {"who": np.arange(600) // 10}, {"group": "who"}),
            (200, {"w": np.where(np.arange(600) == 450, 1e6, 1)}, {"weight": "w"}),
        ):
            setting = self.validate_on(rows, columns, **keys)
            for said in self.each_way(setting, "hosts.0.allow_scoring=false", status=2):
                self.assertIn("fewer than 20", said)
        for _ in self.each_way(self.validate_on(20, {})):
            self.assertEqual(len(self.summary["validation_metrics"]["bins"]), 1)

    def test_so_does_a_band(self):
        setting = self.validate_on(200, {"who": np.arange(600) // 2}, group="who")
        for _ in self.each_way(setting):
            shares = [band["share"] for band in self.summary["validation_metrics"]["bins"]]
            self.assertGreater(len(shares), 2)
            self.assertGreater(min(shares) * 200, 2 * 19)
            self.assert_near(sum(shares), 1)

    def test_a_small_month_cannot_be_had_by_subtraction(self):
        days = np.repeat([f"2025-0{month}-15" for month in (1, 2, 3, 4)], [400, 120, 79, 1])
        self.use(self.guest | {"day": days}, {"b": self.b}, guest={"date": "day"})
        for _ in self.each_way("validation.after=2025-01"):  # one person has all the files
            self.assertEqual(len(self.summary["by_month"]), 3)
        for said in self.each_way("validation.after=2025-01", "hosts.0.allow_scoring=false"):
            self.assertEqual(list(self.summary["by_month"]), ["2025-02"])
            self.assertIn("2025-04 gets no figures", said)
