"""Training with each party on a machine of its own, over TCP, while the packets are recorded."""

import random
import struct

from harness import VFL, JobTest
from network import PARTIES, Network, Unavailable

ROWS = 60


class OverTcp(JobTest):
    def write_table(self, party, columns):
        """Give the byte strings that would betray the table: its words, and its numbers' bits."""
        rows = [list(columns), *zip(*columns.values(), strict=True)]
        self.write(f"{party}.csv", "".join(",".join(map(str, row)) + "\n" for row in rows))
        cells = {cell for row in rows for cell in row}
        numbers = [struct.pack("<d", cell) for cell in cells if isinstance(cell, float)]
        return [str(cell).encode() for cell in cells] + numbers

    def test_a_capture_shows_no_id_column_name_or_value(self):
        draw = random.Random(1)
        ids = [f"customer-{draw.getrandbits(40):010x}" for _ in range(ROWS)]
        income, balance = ([draw.gauss(0, 1) for _ in ids] for _ in range(2))
        labels = [
            "defaulted" if a + b > draw.gauss(0, 1) else "paid-in-full"
            for a, b in zip(income, balance, strict=True)
        ]
        guest = {"customer_key": ids, "loan_outcome": labels, "yearly_income": income}
        host = {
            "customer_key": ids,
            "card_balance": balance,
            "always_the_same": ["constant!"] * ROWS,
        }
        secrets = self.write_table("guest", guest) + self.write_table("host", host)
        arbiter, *pins = (
            {
                "identity": self.vfl("identity", f"{p}.key").stdout.strip(),
                "identity_file": f"{p}.key",
            }
            for p in PARTIES
        )
        key = {"id": "customer_key"}
        job = self.write_job(
            {
                "arbiter": arbiter,
                "guest": {"data": "guest.csv", "label": "loan_outcome"}
                | key
                | pins[0]
                | {"share_model": True},
                "hosts": [{"data": "host.csv", "min_rows": ROWS} | key | pins[1]],
                "crypto": {"key_bits": 1024},
                "privacy": {"policy": "warn"},
                "device": "cpu",
            }
        )
        try:
            with Network(self.folder, record=True) as network:
                logs = network.run([VFL, "train", job])
        except Unavailable as reason:
            self.skipTest(str(reason))

        # The capture is of the real traffic: it has a ciphertext a row.
        capture = b"".join(network.packets)
        summary = self.read("guest", "summary.json")
        self.assertTrue(summary["converged"])
        self.assertGreater(network.bytes["host", "guest"], 256 * ROWS)
        self.assertEqual([secret for secret in secrets if secret in capture], [])

        for party in PARTIES:
            self.assertIn(f"{party}: the channels are encrypted, and authenticated", logs)

        over_tcp = self.read("host", "model.json")["coefficients"]["card_balance"]
        self.vfl("train", job)
        local = self.read("host", "model.json")["coefficients"]["card_balance"]
        self.assertAlmostEqual(over_tcp, local, delta=1e-3 * abs(local))
