"""The throughput baseline: a bird detector written with librosa and LiteRT, and optimized within those.

It runs the same network on the same grid, in float up to the network's input. Its arguments are MODEL WAV OUTPUT.
"""

import csv
import sys
from collections.abc import Iterator

import librosa
import numpy as np
import soundfile
from ai_edge_litert.interpreter import Interpreter
from numpy.lib.stride_tricks import sliding_window_view

from toolchain.detection.scores import convert_outputs_to_scores
from toolchain.features.filterbank import compute_mel_filterbank
from toolchain.model.storage import load_model
from toolchain.model.types import Model

_BATCH_SIZE = 128  # blocks in one call of the network


def _extract_features(model: Model, audio_path: str) -> Iterator[np.ndarray]:
    front_end, grid, normalization = model.spec.front_end, model.spec.grid, model.spec.normalisation
    filters, window, hop = compute_mel_filterbank(front_end), front_end.window, front_end.hop
    pending_frames = np.empty((0, front_end.bands), np.float32)
    for audio in soundfile.blocks(
        audio_path, _BATCH_SIZE * grid.step * hop + window - hop, overlap=window - hop, dtype="int16", fill_value=0
    ):
        audio = audio.astype(np.float32) / 32768
        if front_end.preemphasis:
            audio = np.diff(audio, prepend=audio[:1])
        power = np.abs(librosa.stft(audio, n_fft=window, hop_length=hop, center=False)) ** 2
        log_mel = np.concatenate([pending_frames, librosa.power_to_db(filters @ power, top_db=None).T])
        blocks = sliding_window_view(log_mel, grid.block, axis=0)[:: grid.step].swapaxes(1, 2)
        pending_frames = log_mel[len(blocks) * grid.step :]
        if normalization.band_means:
            blocks = blocks - blocks.mean(axis=1, keepdims=True)
        yield np.rint((blocks - normalization.centre_db) / normalization.step_db).clip(-128, 127).astype(np.int8)


def _compute_scores(model: Model, audio_path: str) -> np.ndarray:
    interpreter = Interpreter(model_content=model.tflite, num_threads=1)
    [source], [target] = interpreter.get_input_details(), interpreter.get_output_details()
    batch, outputs = np.zeros((_BATCH_SIZE, *source["shape"][1:]), np.int8), []
    interpreter.resize_tensor_input(source["index"], batch.shape)
    interpreter.allocate_tensors()
    for blocks in _extract_features(model, audio_path):
        batch[: len(blocks)] = blocks.reshape(-1, *batch.shape[1:])
        interpreter.set_tensor(source["index"], batch)
        interpreter.invoke()
        outputs.append(interpreter.get_tensor(target["index"]).reshape(_BATCH_SIZE, -1)[: len(blocks)])
    return convert_outputs_to_scores(model, np.concatenate(outputs))


def detect_events(model_name: str, audio_path: str, output_path: str) -> None:
    """Write the events in `audio_path` to a CSV file as label, start, end and score, with no header."""
    model = load_model(model_name)
    spec, scores = model.spec, _compute_scores(model, audio_path)
    frame_s = spec.front_end.hop / spec.front_end.sample_rate
    with open(output_path, "w", newline="") as file:  # noqa: PTH123
        for label, threshold in spec.thresholds.items():
            column = scores[:, spec.labels.index(label)]
            above_threshold = np.flatnonzero(column >= threshold)
            runs = np.split(
                above_threshold, np.flatnonzero(np.diff(above_threshold) > spec.events.max_gap_rows + 1) + 1
            )
            for run in filter(len, runs):
                start, end = run[0] * spec.grid.step, run[-1] * spec.grid.step + spec.grid.block
                csv.writer(file).writerow([label, start * frame_s, end * frame_s, column[run].max()])


if __name__ == "__main__":
    detect_events(*sys.argv[1:])
