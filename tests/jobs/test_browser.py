"""The report, as a real browser lays it out."""

import html
import json
import re
import shutil
import unittest

from tables import TableTest, logistic

MARKUP = "<img src=x onerror=document.title=1>"
# The report has no script, so a page around it does the measuring.
FRAME = """<iframe src="{report}" width="{width}" height="900"></iframe><pre></pre><script>
onload = () => {{
  const page = frames[0].document, all = (what) => [...page.querySelectorAll(what)];
  document.querySelector("pre").textContent = JSON.stringify({{
    headline: page.querySelector("h1").innerText,
    text: page.body.innerText,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    charts: all("svg").map((chart) => Math.min(chart.clientWidth, chart.getBBox().width)),
    foreign: all("img, script").length,
    requests: frames[0].performance.getEntriesByType("resource").length,
  }});
}};
</script>"""


@unittest.skipUnless(shutil.which("chromium"), "no chromium")
class Browser(TableTest):
    def open(self, party, width):
        frame = self.write(
            "frame.html", FRAME.format(report=f"out/{party}/report.html", width=width)
        )
        options = ["--headless", "--no-sandbox", "--allow-file-access-from-files", "--dump-dom"]
        options += [
            "--host-resolver-rules=MAP * ~NOTFOUND",
            f"--user-data-dir={self.folder}/profile",
        ]
        page = self.run_command(["chromium", *options, f"file://{frame}"]).stdout
        return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", page, re.DOTALL)[1]))

    def test_the_report_is_drawn_and_a_name_stays_text(self):
        a, b = self.draw.normal(size=(2, 3000))
        guest = {"y": logistic(self.draw, a + 2 * b), MARKUP: a}
        self.use(guest, {"arrears": b}, validation={"fraction": 0.3}, scorecard={})
        self.vfl("train", self.write_job(self.job), "--set=guest.bins=4", "--set=hosts.0.bins=4")
        for party, width, headline, column, charts in (
            ("guest", 1200, "The joint model beats", MARKUP, 5),
            ("guest", 400, "The joint model beats", MARKUP, 5),
            ("host", 1200, "The part of the model that host holds", "arrears", 1),
        ):
            with self.subTest(party=party, width=width):
                seen = self.open(party, width)
                self.assertIn(headline, seen["headline"])
                self.assertIn(column, seen["text"])
                self.assertNotRegex(seen["text"], r"\bnan\b")
                self.assertEqual((seen["overflow"], seen["foreign"], seen["requests"]), (0, 0, 0))
                self.assertGreaterEqual(sum(size > 50 for size in seen["charts"]), charts)
