"""Each encoder's loading, scaling and pooling, against its own library."""

import json
import os
import re

import made_sets
import numpy as np
import pytest
from test_docs import ROOT

from acinus.errors import ModelError, UsageError
from acinus.slides.macenko import fit_macenko
from acinus.slides.plain_image import read_image

pytestmark = pytest.mark.usefixtures("train_extra")

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
HIBOU = (0.7068, 0.5755, 0.722), (0.195, 0.2316, 0.1816)
OPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
# The published architectures at their full width, cut to one block with a thin MLP.
BLOCK = {"depth": 1, "img_size": 224, "mlp_ratio": 0.25}
VIRCHOW = BLOCK | {"init_values": 1e-5, "global_pool": "", "dynamic_img_size": True}
DINO = {"patch_size": 14, "image_size": 224, "mlp_ratio": 1, "num_attention_heads": 8}
ENTRIES = {
    "virchow2": ("vit_huge_patch14_224", VIRCHOW | {"reg_tokens": 4}, IMAGENET, None),
    "virchow": ("vit_huge_patch14_224", VIRCHOW, IMAGENET, 1),
    "uni": ("vit_large_patch16_224", BLOCK, IMAGENET, None),
    "h-optimus-0": ("vit_giant_patch14_reg4_dinov2", BLOCK, OPTIMUS, None),
    "phikon": ("vit", {"intermediate_size": 64}, IMAGENET, None),
    "phikon-v2": ("dinov2", DINO | {"hidden_size": 1024}, IMAGENET, None),
    "hibou-b": ("dinov2_with_registers", DINO | {"hidden_size": 768}, HIBOU, None),
    "hibou-l": ("dinov2_with_registers", DINO | {"hidden_size": 1024}, HIBOU, None),
    "midnight": (
        "dinov2",
        DINO | {"hidden_size": 1536, "use_swiglu_ffn": True},
        [[0.5] * 3] * 2,
        1,
    ),
}
"""Architecture, settings, mean and std, and the first token of the mean, if one is appended."""
XCITS = {
    "histoencoder-s": "xcit_small_12_p16_224",
    "histoencoder-m": "xcit_medium_24_p16_224",
    "bony": "xcit_medium_24_p16_224",
}
PUBLISHED = {"resnet18": 512, "resnet50": 2048, "dinov2-small": 384}


@pytest.fixture
def tile(cancer_pixels):
    return cancer_pixels[None, 900:1124, 2000:2224].copy()


def scaled(tile, scaling):
    import torch

    return torch.tensor((tile / 255 - scaling[0]) / scaling[1]).float().permute(0, 3, 1, 2)


def loaded(name, weights=None, pooling=None):
    from acinus.models.encoder_loading import entry_named, load_entry

    return load_entry(entry_named(name, weights, pooling), download=True)


def features_of(network, tile):
    import torch

    with torch.inference_mode():
        return network(torch.tensor(tile))["features"].numpy()


def test_every_entry_is_tested_here_and_documented():
    from acinus.models.encoder_loading import named_encoders

    assert set(named_encoders()) == {*ENTRIES, *XCITS, *PUBLISHED}
    page = (ROOT / "docs/encoders.md").read_text("utf-8")
    assert set(named_encoders()) <= set(re.findall(r"`([\w-]+)`", page))


@pytest.mark.parametrize("name", ENTRIES)
def test_an_entry_pools_the_tokens_of_its_architecture(tmp_path, tile, name):
    import torch

    architecture, settings, scaling, first = ENTRIES[name]
    with torch.no_grad():
        if architecture.startswith("vit_"):
            options = made_sets.swiglu() if "virchow" in name else {"init_values": 1e-5}
            theirs = made_sets.save_timm(tmp_path / "w", architecture, settings, **options)
            tokens = theirs.forward_features(scaled(tile, scaling))
        else:
            theirs = made_sets.save_transformers(tmp_path / "w", architecture, **settings)
            tokens = theirs(scaled(tile, scaling)).last_hidden_state
    wanted = torch.cat([tokens[:, 0], *([tokens[:, first:].mean(dim=1)] if first else [])], dim=1)
    assert np.allclose(features_of(loaded(name, tmp_path / "w")[1], tile), wanted, atol=1e-4)
    if name in ("virchow2", "hibou-b"):  # the mean leaves out the four registers
        encoder, network = loaded(name, tmp_path / "w", "class+mean")
        found = features_of(network, tile)[:, encoder.width // 2 :]
        assert np.allclose(found, tokens[:, 5:].mean(dim=1), atol=1e-4)


@pytest.mark.parametrize("name", XCITS)
def test_an_xcit_loads_from_a_state_dict_or_a_dino_checkpoint(tmp_path, tile, name, monkeypatch):
    import argparse
    from functools import partial

    import timm
    import torch

    monkeypatch.setattr(timm, "create_model", partial(timm.create_model, depth=1))
    theirs = timm.create_model(XCITS[name], num_classes=0).eval()
    state = theirs.state_dict()
    if name == "bony":
        teacher = {f"backbone.{key}": own for key, own in state.items()}
        state = {
            "teacher": teacher | {"head.mlp.0.bias": torch.ones(1)},
            "args": argparse.Namespace(),
        }
    torch.save(state, tmp_path / "w.pth")
    found = features_of(loaded(name, tmp_path / "w.pth")[1], tile)
    assert np.allclose(found, theirs(scaled(tile, IMAGENET)).detach(), atol=1e-4)


@pytest.mark.parametrize("name", ["timm:resnet18", "hf:facebook/dinov2-small"])
def test_published_weights_give_their_librarys_features(tile, name):
    import timm
    import transformers

    from acinus.models.hub import locate

    try:
        encoder, network = loaded(name)
    except ModelError as error:
        if "cannot be downloaded" not in str(error):
            raise
        pytest.skip("needs huggingface.co")
    images = scaled(tile, IMAGENET)
    if name.startswith("timm"):
        wanted = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()(
            images
        )
    else:
        wanted = transformers.AutoModel.from_pretrained(locate(encoder))(images).pooler_output
    assert np.allclose(features_of(network, tile), wanted.detach(), atol=1e-3)
    assert (len(encoder.revision), encoder.licence) == (40, "Apache-2.0")


def test_a_refused_download_tells_the_way_and_grading_never_downloads(monkeypatch):
    from acinus.models.encoder_loading import entry_named
    from acinus.models.hub import locate

    asked = []

    def refuse(hub_id, local_files_only, **options):
        asked.append((hub_id, local_files_only))
        raise PermissionError("403 Forbidden")

    monkeypatch.setattr("huggingface_hub.snapshot_download", refuse)
    with pytest.raises(ModelError, match="acinus model fetch"):
        locate(entry_named("virchow2", None, None))
    assert all(local for _, local in asked)
    with pytest.raises(ModelError, match=r"403.*ask for access.*--weights"):
        loaded("virchow2")
    assert {hub_id for hub_id, _ in asked} == {"paige-ai/Virchow2"}
    with pytest.raises(UsageError, match=r"not known.*virchow2"):
        loaded("virchov")


def test_wrong_weights_and_foreign_code_are_refused(tmp_path):
    from acinus.models.encoder_loading import load_entry

    small = {"hidden_size": 12, "intermediate_size": 8}
    made_sets.save_transformers(tmp_path, "vit", **small)
    with pytest.raises(ModelError, match="gives 12 features, and phikon has 768"):
        loaded("phikon", tmp_path)
    with pytest.raises(ModelError, match="image_mean"):
        loaded(str(tmp_path))
    scaling = dict(zip(("image_mean", "image_std"), HIBOU, strict=True))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(scaling))
    encoder, _ = loaded(str(tmp_path))
    assert (encoder.mean, encoder.std) == HIBOU
    (other := tmp_path / "mine.bin").write_bytes(b"not what its library would load")
    with pytest.raises(ModelError, match="must be the only weights"):
        loaded(str(tmp_path), other)
    made_sets.save_transformers(tmp_path, "vit", **small)
    with pytest.raises(ModelError, match="other weights"):
        load_entry(encoder, download=False)
    config = json.loads((tmp_path / "config.json").read_text())
    for change, message in (
        ({"num_hidden_layers": 2}, "weights lack"),
        ({"auto_map": {"AutoModel": "own.Model"}}, "ACINUS_TRUST_REMOTE_CODE"),
        ({"attn_implementation": "some/kernel"}, "ACINUS_TRUST_REMOTE_CODE"),
        ({"vision_config": {"_attn_implementation_internal": "a/b"}}, "ACINUS_TRUST_REMOTE_CODE"),
    ):
        (tmp_path / "config.json").write_text(json.dumps(config | change))
        with pytest.raises(ModelError, match=message):
            loaded(str(tmp_path))


@pytest.mark.parametrize("library", ["timm", "transformers"])
def test_a_folders_pickle_is_never_run(tmp_path, library):
    import torch

    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    if library == "timm":
        made_sets.save_timm(tmp_path / "w", "vit_tiny_patch16_224", BLOCK)
    else:
        made_sets.save_transformers(tmp_path / "w", "vit", hidden_size=12, intermediate_size=8)
    (weights := tmp_path / "w/model.safetensors").write_bytes(b"cut short")
    with pytest.raises(ModelError, match="cannot be loaded"):
        loaded(str(tmp_path / "w"))
    weights.unlink()
    torch.save({"weight": Code()}, tmp_path / "w/pytorch_model.bin")
    with pytest.raises(ModelError, match="damaged, or holds more than weights"):
        loaded(str(tmp_path / "w"))
    assert not (tmp_path / "ran").exists()


def test_macenko_agrees_with_torchstain_and_survives_blank_tiles(data):
    import torch
    import torchstain

    from acinus.nets.stain import restain

    def ours(tiles, matrix):
        matrices = torch.tensor(matrix).expand(len(tiles), 3, 3)
        return restain(torch.tensor(np.array(tiles)).float(), matrices).numpy()

    reference = torchstain.normalizers.MacenkoNormalizer(backend="numpy")
    for file in sorted((data / "sicapv2/images").iterdir())[::2]:
        tile = read_image(file)[::2, ::2]
        theirs, matrix = reference.normalize(tile)[0], fit_macenko([tile])
        assert np.abs(ours([tile], matrix)[0] - theirs).max() < 1.1  # it leaves out a "- 1"
    blank = [np.full((8, 8, 3), shade, np.uint8) for shade in (255, 240, 0)]
    for own in (matrix, fit_macenko(blank)):
        found = ours(blank, own)
        assert np.isfinite(found).all()
        assert found[:2].min() > 230
