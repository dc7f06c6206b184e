from toolchain.native import lib
from toolchain.resources import FIRMWARE_DIRECTORY
from toolchain.targets import BOARDS, KORVO2


def test_every_board_directory_has_a_spec():
    assert {path.name for path in (FIRMWARE_DIRECTORY / "boards").iterdir()} == BOARDS.keys()


def test_microphone_rates_match_firmware():
    assert KORVO2.microphone_rates_hz == (lib.BOARD_KORVO2_MIN_SAMPLE_RATE, lib.BOARD_KORVO2_MAX_SAMPLE_RATE)
