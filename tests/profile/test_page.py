import html
import json
import re
from dataclasses import replace

import pytest

from edgefire.measure.profiling.page import profile_page
from edgefire.pages.axes import Axis
from tests.profile.browser import chromium
from tests.tools import need

# The policy blocks every load, and the script lists the attempts and whatever is out of its place.
PROBE = """<head><script>
const loads = [];
addEventListener("securitypolicyviolation", event => loads.push(event.blockedURI));
addEventListener("load", () => setTimeout(() => {
  const outside = (a, b) => a.left < b.left - 1 || a.right > b.right + 1
    || a.top < b.top - 1 || a.bottom > b.bottom + 1;
  const texts = [...document.querySelectorAll("svg text")];
  document.title = JSON.stringify({
    loads,
    charts: [...document.querySelectorAll("svg")].map(chart => chart.ariaLabel),
    clipped: [...document.querySelectorAll("svg :not(title)")].filter(part => outside(
      part.getBoundingClientRect(), part.closest("svg").getBoundingClientRect())).length,
    smallest_px: Math.min(...texts.map(text => text.getBoundingClientRect().height)),
    too_wide: document.documentElement.scrollWidth > innerWidth,
  });
}, 100));
</script><meta http-equiv="Content-Security-Policy"
content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">"""


def test_chromium_shows_every_chart_and_loads_nothing(stored, tmp_path):
    need("chromium")
    page = tmp_path / "profile.html"
    control = '<img src="control.png" hidden></body>'  # shows that an attempt would be seen
    page.write_text(profile_page(stored).replace("<head>", PROBE).replace("</body>", control))
    dom = chromium(page, "--window-size=1280,900", "--virtual-time-budget=5000", "--dump-dom")
    seen = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))
    assert len(seen["loads"]) == 1
    assert seen["charts"][:5] == [
        "Latency histogram",
        "Stage bars",
        "Accuracy against latency",
        "Power, W",
        "Temperature, °C",
    ]
    assert not seen["clipped"] and not seen["too_wide"] and seen["smallest_px"] >= 11


def test_names_stay_text(stored):
    runs = [replace(run, model='<b>"a" & {{ b }}\udcff') for run in stored.runs]
    page = profile_page(replace(stored, runs=runs))
    assert '<b>"a"' not in page and "&lt;b&gt;&#34;a&#34; &amp; {{ b }}" in page
    assert page.encode()


def test_a_page_without_sensors_says_so(stored):
    runs = [replace(run, power=None, accuracy=None) for run in stored.runs]
    page = profile_page(replace(stored, runs=runs, traces=[]))
    assert "not measured" in page and "shows no power" in page and page.count("<svg") == 2


@pytest.mark.parametrize(("low", "high"), [(0, 0), (0, 0.003), (47.2, 50.1), (-12, 3), (0, 2133)])
def test_axes_hold_their_values_and_have_a_few_ticks(low, high):
    axis = Axis.around(low, high, 0, 100)
    assert 0 <= axis(low) <= axis(high) <= 100
    assert 2 <= len(axis.ticks()) <= 9
