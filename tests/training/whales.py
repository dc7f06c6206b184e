"""Small presets and data for the two whale recipes."""

import soundfile

from tests.support.ocean_audio import SAMPLE_RATE, generate_ocean_audio
from tests.training.support import write_preset

CALLS = [(start_s, start_s + 1, 20) for start_s in range(4, 56, 9)]


def write_small_frame_preset(path, **overrides):
    network = {"block": 256, "offset": 48, "coarse_kernels": [5, 5], "middle_kernel": 9}
    fitting = {"folds": 2, "screening_epochs": 0, "epochs": 3, "epoch_steps": [50, 1000]}
    return write_preset(path, "whale", **network | fitting | overrides)


def write_small_attention_preset(path, **overrides):
    return write_preset(
        path, "whale-paper", **{"fft": 128, "window": 128, "block": 16, "step": 8, "batch": 8} | overrides
    )


def write_fin_dataset(directory, *, train_seeds=range(5)):
    for split, seeds in {"train": train_seeds, "validation": [9]}.items():
        (directory / split).mkdir(parents=True)
        for seed in seeds:
            soundfile.write(
                directory / split / f"site{seed}.wav", generate_ocean_audio(60, CALLS, seed=seed), SAMPLE_RATE
            )
        rows = "".join(f"site{seed}.wav,fin,{start_s},{end_s}\n" for seed in seeds for start_s, end_s, _ in CALLS)
        (directory / split / "events.csv").write_text(f"file,label,start_s,end_s\n{rows}")
    return directory
