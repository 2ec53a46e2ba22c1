"""Whether `starter` in int8 would be faster, and whether its results would stay the same."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from floors import network_seconds
from mosaics import data_folder, kept_mosaics

import acinus
from acinus.models.folder import Model, digest_of, save_model
from acinus.models.onnx_runner import onnxruntime
from acinus.models.patterns_part import PATTERNS_FILE
from acinus.slides.pixels import resize
from acinus.slides.plain_image import read_image

CALIBRATION_TILES = 256


def quantised(model: Model, scratch: Path) -> Model:
    """For each channel, with ranges from tiles of the model's training folds."""
    from onnxruntime import quantization

    network, folded = model.patterns.network, scratch / "folded.onnx"
    samples = acinus.read_manifest(data_folder() / "panda-tiles").samples
    samples = [sample for sample in samples if int(sample.fold) in (0, 1, 4)]

    def windows() -> Iterator[dict]:
        for sample in samples[:: len(samples) // CALIBRATION_TILES]:
            side = round(network.window_px * network.mpp / sample.mpp)
            tile = resize(read_image(sample.file)[:side, :side], *[network.window_px] * 2)
            yield {"tiles": tile[None]}

    class Reader(quantization.CalibrationDataReader):
        left = windows()

        def get_next(self) -> dict | None:
            return next(self.left, None)

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(folded)
    onnxruntime.InferenceSession(model.weights(PATTERNS_FILE), options)
    settings = {"per_channel": True, "activation_type": quantization.QuantType.QUInt8}
    settings["op_types_to_quantize"] = ["Conv", "Add", "Relu", "MaxPool"]
    quantization.quantize_static(folded, scratch / "int8.onnx", Reader(), **settings)
    weights = (scratch / "int8.onnx").read_bytes()
    part = model.patterns.model_copy(update={"weights_sha256": digest_of(weights)})
    return save_model(
        scratch / "model", model.changed(patterns=part).card, {PATTERNS_FILE: weights}
    )


def main(scratch: Path) -> None:
    models = (starter := acinus.load_model()), quantised(starter, scratch)
    exact, rounded = (network_seconds(model.classifier, 400) for model in models)
    print(f"The network is {exact / rounded:.1f} times as fast in int8.")
    slides = kept_mosaics("int8", "--count 30 --seed 84")
    pairs = [[acinus.analyse(slide, model) for model in models] for slide in slides]
    changed = sum((a.status, a.gleason_score) != (b.status, b.gleason_score) for a, b in pairs)
    moved = max(abs((a.tumour_mm or 0) - (b.tumour_mm or 0)) for a, b in pairs)
    cells = np.concatenate([np.subtract(a.cells.scored, b.cells.scored) for a, b in pairs])
    print(f"Of {len(pairs)} mosaics, {changed} change their status or score.")
    print(f"Tumour moves by up to {moved:.2f} mm, and a probability by {np.abs(cells).max():.2f}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
