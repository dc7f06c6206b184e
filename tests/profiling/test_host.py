import json
import subprocess
import sys

from click.testing import CliRunner

from tests.support.models import create_tone_model
from toolchain.cli import main
from toolchain.model.storage import save_model

BASE_INSTALL = """
import sys
sys.modules.update(dict.fromkeys(["serial", "numba", "elftools", "esptool", "scipy"]))
from toolchain.cli import main
main()
"""


def test_base_install_times_detect_and_reports_omitted_stages(tmp_path):
    save_model(create_tone_model(), tmp_path / "tones", extra_files={})
    command = [sys.executable, "-c", BASE_INSTALL, "profile", tmp_path / "tones", "--board", "host", "--json"]
    timed = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    assert min(timed["features_ms"], timed["inference_ms"]["mean"], timed["temporal_ms"]["mean"]) > 0
    assert timed["real_time_factor"] > 0
    assert (timed["source"], timed["ram_bytes"]) == ("host", None)
    assert "device extra" in timed["notes"][0]


def test_host_profile_includes_firmware_stages(tmp_path):
    save_model(create_tone_model(), tmp_path / "tones", extra_files={})
    words = ["profile", str(tmp_path / "tones"), "--board", "host", "--json", "--html", str(tmp_path / "page.html")]
    timed = json.loads(CliRunner().invoke(main, words).stdout)
    assert timed["peak_memory_bytes"] > 100 * timed["ram_bytes"] > 0
    page = (tmp_path / "page.html").read_text()
    assert "Real-time factor" in page
    assert all(stage["name"] in page for stage in timed["stages"])
