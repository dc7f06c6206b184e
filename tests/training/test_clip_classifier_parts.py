"""The clip classifier's preset, network, band selection, data preparation and augmentation."""

import tracemalloc

import numpy as np
import pytest
import soundfile

from tests.datasets.sounds import SAMPLE_RATE, write_wav
from tests.training.species import generate_recording, write_clips, write_small_bird_preset
from tests.training.support import create_job, run_train, write_preset
from toolchain.conversion.backend import keras
from toolchain.errors import ToolchainError
from toolchain.features.filterbank import design_front_end
from toolchain.training.batch import UNKNOWN, draw_batch
from toolchain.training.preset import load_preset
from toolchain.training.recipes.clip_classifier.augmentation import Augmenter, SourceSignal
from toolchain.training.recipes.clip_classifier.band_selection import choose_band
from toolchain.training.recipes.clip_classifier.data import prepare_data
from toolchain.training.recipes.clip_classifier.mixtures import MixtureGenerator
from toolchain.training.recipes.clip_classifier.network import build_network, center_relu_inputs
from toolchain.training.recipes.clip_classifier.preset import AugmentationConfig
from toolchain.training.recipes.clip_classifier.sampler import ClipSampler
from toolchain.training.recipes.clip_classifier.waveforms import LabeledWaveform

PAPER_NETWORK = load_preset("bird-paper").network


@pytest.fixture(scope="module")
def preset(tmp_path_factory):
    return load_preset(write_small_bird_preset(tmp_path_factory.mktemp("preset") / "small.toml"))


@pytest.fixture(scope="module")
def data(tmp_path_factory, preset):
    return prepare_data(
        preset, create_job(write_clips(tmp_path_factory.mktemp("data"), 0, {"hoot": 10, "background": 10}))
    )


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"window": 500}, "window must be one of"),
        ({"epochs": 0}, r"fitting\.epochs"),
        ({"epochs": "4\nepoks = 4"}, "unknown field `epoks`"),
        ({"epochs": "four"}, "line"),
        ({"step": 100}, "step must be at most the block"),
        ({"max_seconds": 1}, "max_seconds is shorter"),
    ],
)
def test_invalid_preset_error_names_the_cause(tmp_path, overrides, message):
    with pytest.raises(ToolchainError, match=message):
        load_preset(write_preset(tmp_path / "preset.toml", **overrides))


def test_unknown_preset_error_lists_shipped_presets():
    with pytest.raises(ToolchainError, match="bird, bird-paper"):
        load_preset("brid")


def test_layer_larger_than_its_input_is_rejected():
    with pytest.raises(ToolchainError, match="Layer 2 of the preset spans 9 x 9"):
        build_network(PAPER_NETWORK, block=31, band_count=12, output_count=2)


def test_single_channel_relu_starts_active_on_inputs_far_from_zero():
    inputs = np.random.default_rng(0).normal(5, 1, (64, 31, 16, 1)).astype(np.float32)
    for seed in range(4):
        keras.utils.set_random_seed(seed)
        network = build_network(PAPER_NETWORK, block=31, band_count=16, output_count=2)
        center_relu_inputs(network, inputs)
        assert len(np.unique(network(inputs).numpy(), axis=0)) > 48


def test_dead_network_exits_2(tmp_path, monkeypatch):
    def return_constant_features(_, log_mel, *, block):
        return np.zeros((block, log_mel.shape[1]), np.int8)

    monkeypatch.setattr(
        "toolchain.training.recipes.clip_classifier.waveforms.normalize_log_mel", return_constant_features
    )
    data_directory = write_clips(tmp_path / "data", 0, {"hoot": 10, "background": 10})
    result = run_train(data_directory, tmp_path / "model", "--preset", "bird-paper", "--epochs", 1)
    assert (result.exit_code, "died" in result.stderr) == (2, True)


def choose_band_for_call(call):
    """Return the bird preset's band for 2 s clips of noise, half of which have `call` at their center."""
    rng, padded = np.random.default_rng(0), np.pad(call, 12000)
    waveforms = [
        LabeledWaveform((rng.normal(0, 100, 32000) + padded * target).astype(np.int16), np.array([target]))
        for target in [0, 1] * 8
    ]
    return choose_band(load_preset("bird").front_end, waveforms, nyquist_hz=8000)


@pytest.mark.parametrize("pitch_hz", [60, 1000, 7700])
def test_pure_tone_gets_band_wide_enough_for_every_filter(pitch_hz):
    tone = 2000 * np.sin(2 * np.pi * pitch_hz / 16000 * np.arange(8000)) * np.hanning(8000)
    band = design_front_end(choose_band_for_call(tone))
    assert band.low_hz <= pitch_hz <= band.high_hz + 100
    assert band.high_hz - band.low_hz < 1300 + 0.3 * pitch_hz


def test_weak_rumble_in_one_class_does_not_widen_band():
    times = np.arange(8000) / 16000
    call = 2000 * np.sin(2 * np.pi * 4000 * times) + 55 * np.sin(2 * np.pi * 125 * times)
    assert choose_band_for_call(call).low_hz > 2000


def test_train_and_holdout_groups_are_disjoint(data):
    (split,) = data.splits
    assert {clip.group for clip in split.train}.isdisjoint(clip.group for clip in split.holdout)


@pytest.mark.parametrize("duration_s", [0.5, 1.0])
def test_block_targets_match_block_contents(data, duration_s):
    rng = np.random.default_rng(0)
    waveforms = [LabeledWaveform(generate_recording(rng, [("hoot", 0.02)], duration_s), np.ones(1)) for _ in range(8)]
    waveforms += [LabeledWaveform(rng.normal(0, 100, SAMPLE_RATE).astype(np.int16), np.zeros(1)) for _ in range(8)]
    config = AugmentationConfig(mixture_count=100, blocks=8, tempo=0.1, rotate=0.5)
    ((features, targets),) = MixtureGenerator(waveforms, data.extractor, config, seed=0).generate_blocks(100)
    tonal = features - np.median(features, axis=2, keepdims=True)
    contrast, targets = np.ptp(tonal, axis=1).max(axis=1), targets[:, 0]
    assert set(targets) == {0, 1, UNKNOWN}
    assert np.quantile(contrast[targets == 1], 0.05) > np.quantile(contrast[targets == 0], 0.75)


def test_warp_delays_frequencies_differently_within_its_limit(data):
    rng, extract_log_mel, impulse = (
        np.random.default_rng(0),
        data.extractor.extract_log_mel,
        np.zeros(SAMPLE_RATE, np.int16),
    )
    impulse[SAMPLE_RATE // 2] = 30000
    config = AugmentationConfig(mixture_count=1, blocks=1, warp=1, warp_seconds=0.2)
    source = SourceSignal.from_waveform(LabeledWaveform(impulse, np.ones(1)), extract_log_mel)
    warped = Augmenter(config, extract_log_mel.front_end, SAMPLE_RATE, rng).augment_source(source, rng).samples
    energy = warped.astype(float) ** 2 / 30000**2
    assert energy[round(0.28 * SAMPLE_RATE) : round(0.72 * SAMPLE_RATE)].sum() == pytest.approx(1, abs=0.01)
    assert np.ptp(extract_log_mel(np.rint(warped).astype(np.int16)).argmax(axis=0)) >= 3


def test_long_clip_is_cropped_to_its_call(data):
    samples = generate_recording(np.random.default_rng(1), [("hoot", 3.2)], duration_s=5)
    (window,) = data.crop_waveforms([LabeledWaveform(samples, np.ones(1))])
    start_s = samples.tobytes().index(window.read_samples().tobytes()) / 2 / SAMPLE_RATE
    assert len(window.audio) == SAMPLE_RATE
    assert start_s <= 3.2 <= start_s + 0.55


def test_training_audio_is_not_held_in_memory(tmp_path, preset):
    allocated_bytes = []
    for duration_s in (2, 2, 20):  # libraries load during the first
        directory = write_clips(tmp_path / str(len(allocated_bytes)), 0, {"hoot": 10})
        for seed in range(20):
            write_wav(
                directory / f"background/{seed}.wav", generate_recording(np.random.default_rng(seed), (), duration_s)
            )
        tracemalloc.start()
        data = prepare_data(preset, create_job(directory))
        generator = MixtureGenerator(data.crop_clips(data.splits[0].train), data.extractor, preset.augmentation, seed=0)
        allocated_bytes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
        assert len(next(generator.generate_blocks(1))[0]) == preset.augmentation.blocks
    assert allocated_bytes[2] - allocated_bytes[1] < 0.2 * (20 * 18 * SAMPLE_RATE * 2)


def test_sampler_yields_each_labeled_block_once_and_extends_its_base():
    features, targets = np.arange(8, dtype=np.int8).reshape(8, 1, 1), np.float32([[0], [1], [UNKNOWN], [1]] * 2)
    base = ClipSampler([(features[:4], targets[:4])], seed=0)
    batch = draw_batch(ClipSampler([(features[4:], targets[4:])], seed=0, base=base), 100)
    pairs = zip(batch.features.ravel().tolist(), batch.targets.ravel().tolist(), strict=True)
    assert sorted(pairs) == [(0, 0), (1, 1), (3, 1), (4, 0), (5, 1), (7, 1)]
    assert base.features.ravel().tolist() == [0, 1, 3]


def test_copy_of_training_recording_is_not_held_out(tmp_path, preset):
    for index in range(24):
        rng = np.random.default_rng(index % 18)  # the last six are copies
        write_wav(tmp_path / f"{index}.wav", generate_recording(rng, [("hoot", 1.2)], duration_s=4))
        (tmp_path / f"{index}.txt").write_text("1.2\t1.6\thoot\n")
    jobs = [create_job(tmp_path, seed=seed, group=".+") for seed in range(3)]
    with pytest.warns(UserWarning, match="are copies of training audio, and are left out"):
        splits = [prepare_data(preset, job).splits[0] for job in jobs]
    for job, split in zip(jobs, splits, strict=True):
        assert not job.check.get_fingerprints(split.train) & job.check.get_fingerprints(split.holdout)


def test_clips_beyond_class_limit_are_reported(tmp_path, preset, monkeypatch):
    monkeypatch.setattr("toolchain.training.recipes.clip_classifier.data.MAX_CLIPS_PER_CLASS", 12)
    job = create_job(write_clips(tmp_path, 0, {"hoot": 10, "background": 20}))
    with pytest.warns(UserWarning, match="8 of 20 clips of 'background' are left out"):
        (split,) = prepare_data(preset, job).splits
    clips = split.train + split.holdout
    assert (len(set(clips)), sum(bool(clip.labels) for clip in clips)) == (22, 10)


def test_sample_rate_that_predicts_label_is_rejected(tmp_path, preset):
    write_clips(tmp_path, 0, {"trill": 10, "background": 10})
    for path in (tmp_path / "background").iterdir():
        soundfile.write(path, soundfile.read(path, dtype="int16")[0], SAMPLE_RATE // 4)
    with pytest.raises(ToolchainError, match="0% of the clips with 'trill' and 100% of those without"):
        prepare_data(preset, create_job(tmp_path))


def test_training_file_with_low_sample_rate_is_reported(tmp_path, preset):
    write_clips(tmp_path, 0, {"trill": 10, "background": 10})
    soundfile.write(tmp_path / "background/old.wav", generate_recording(np.random.default_rng(0)), SAMPLE_RATE // 4)
    with pytest.warns(UserWarning, match=r"1 training file.*old\.wav, have a rate too low"):
        prepare_data(preset, create_job(tmp_path))
