"""The training tests again on the GPU, and what only a GPU can get wrong."""

import test_closed_host
import test_train
import test_train_known
from card import gpu_memory_taken, need_gpu, need_whole_gpu
from harness import MPIRUN, VFL
from pooled import TrainingTest, synthetic


class OnGpu:
    """At 2048 bits, which is the one size that both of its back ends take."""

    common = TrainingTest.common | {"device": "gpu", "crypto": {}}

    def setUp(self):
        need_gpu()
        super().setUp()


class Families(OnGpu, test_train.Families):
    pass


class AwkwardData(OnGpu, test_train.AwkwardData):
    pass


class Solvers(OnGpu, test_train.Solvers):
    pass


class Validation(OnGpu, test_train.Validation):
    pass


class KnownFits(OnGpu, test_train_known.KnownFits):
    pass


class ClosedHost(test_closed_host.ClosedHost):
    def use(self, *parties, **keys):
        need_gpu()
        super().use(*parties, **keys, device="gpu", crypto={})

    def test_label_noise_and_scores_by_shares(self):
        self.use(self.guest, self.host, model={"l2": 0.01}, host={"score_rounding": 0})
        self.assertIn("on gpu", self.run_job("train", "privacy.label_epsilon=2"))
        self.run_job("fit")
        self.run_job("predict")
        pooled = self.column("prediction")
        self.assert_pooled(protocols=["two_party"])
        self.run_job("predict", "protocol=two_party")
        self.assert_near(self.column("prediction"), pooled)


class Card(OnGpu, TrainingTest):
    def test_each_party_may_use_another_device(self):
        self.federate(synthetic())
        command = MPIRUN.copy()
        for device in ("cpu", "gpu", "cpu"):
            command += ["-np", "1", VFL, *self.arguments(f"device={device}"), ":"]
        self.run_command(command[:-1])
        self.summary = self.read("guest", "summary.json")
        self.assertEqual(self.summary["device"], "gpu")
        self.assert_trained()

    def test_each_protocol_and_layout_gives_the_cpus_model(self):
        self.federate(synthetic(rows=5000))
        for way in ("protocol=two_party", "crypto.layout=features", "crypto.layout=residuals"):
            for more in (
                "model.standard_errors=true",
                "hosts.0.bins=5",
                "hosts.0.disclose=nothing",
            ):
                with self.subTest(way=way, more=more):
                    self.train(way, more, "align=psi", "device=cpu")
                    expected = self.model()
                    self.train(way, more, "align=psi")
                    self.assertEqual(self.summary["device"], "gpu")
                    self.assert_close(self.model(), expected, 1e-4)

    def test_a_crowded_card_trains_and_a_full_one_is_named(self):
        need_whole_gpu()
        self.federate(synthetic(rows=20000))
        with gpu_memory_taken(spare=4 << 30):
            self.train()
        self.assert_trained()
        before = self.model()
        with gpu_memory_taken(spare=100 << 20):
            self.assertIn("out of memory", self.train(status=1))
        self.assertEqual(self.model(), before)
