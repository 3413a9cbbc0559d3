"""`vfl host`: guests train, predict and serve against one process, each within its limits."""

import json
import os

from standing import ROWS, StandingTest, ask
from tables import np

BLUR = 1 / 64 + 0.003  # on the logit scale, with the fits' own difference


def logit(p):
    return np.log(np.divide(p, np.subtract(1, p)))


class Jobs(StandingTest):
    def pooled(self, guest, *settings):
        """The predictions of a plaintext fit of both files."""
        job = guest.job | {"hosts": [{"data": "bureau.csv"}], "output": "pooled"}
        job["guest"] = {"data": job["guest"]["data"]}
        path = self.write("pooled.json", json.dumps(job))
        for command in ("fit", "predict"):
            self.vfl(command, path, *[f"--set={setting}" for setting in settings])
        lines = (self.folder / "pooled/guest/predictions.csv").read_text().splitlines()[1:]
        return [float(line.split(",")[1]) for line in lines]

    def test_two_guests_train_predict_and_serve_at_once(self):
        self.shop.entry["columns"] = ["income"]
        host = self.stand()
        settings = ("model.l2=0.01", "validation.fraction=0")
        for training in [guest.start("train", *settings) for guest in (self.bank, self.shop)]:
            training.ends()
        for guest, columns in ((self.bank, "null"), (self.shop, "income")):
            replicas = [guest.serve(), guest.serve()]
            batch = guest.predict()
            exact = self.pooled(guest, *settings, f"hosts.0.columns={columns}")
            self.assertLess(abs(logit(batch) - logit(exact)).max(), BLUR)
            for replica in replicas:
                status, found = guest.look_up(replica, 0, 7)
                self.assertEqual(status, 200)
                self.assert_near(found, [batch[0], batch[7]], 1e-9)
            self.assertNotIn("coefficients", self.stored(guest, guest.model()["run"]))
        self.assertEqual(ask(self.http, "/health")[0], 200)
        self.assertEqual(self.metric('vfl_host_scores_today{guest="bank"}'), ROWS + 4)
        self.assertEqual(self.metric('vfl_host_runs{guest="shop"}'), 1)
        done = 'vfl_host_jobs_total{guest="bank",command="train",result="done"}'
        self.assertEqual(self.metric(done), 1)

        workers = self.workers(host)
        host.process.terminate()
        self.assertRegex(
            host.ends(), r"Z run=\w{32} bureau: bank: train is done\n(.|\n)*stopped\n$"
        )
        self.assertEqual([pid for pid in workers if os.path.exists(f"/proc/{pid}")], [])
        self.until(lambda: self.shop.look_up(replicas[0], 0)[0] == 503)
