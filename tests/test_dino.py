"""DINO's parts, against the published settings, PyWavelets, and sums written out in full."""

import math
import tomllib
from itertools import product

import numpy as np
import pytest
import pywt
from hypothesis import given
from hypothesis import strategies as st
from test_docs import blocks

from acinus.errors import TrainingError, UsageError
from acinus.training.dino_recipe import Crops, DinoRecipe
from acinus.training.plan import plan_run
from acinus.training.schedule import Clock, DinoSchedule

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("train_extra")
TINY = {"network.depth": 1, "network.window_px": 32, "crops.local_px": 16, "dino.hidden": 16}
PLAIN = Crops(global_scale=(1, 1), local_scale=(0.25, 0.25), turns=False, colour=0, blur=False)


def stepper(plan):
    """The real task and step, on tiles of noise."""
    from acinus.training.dino_task import DinoTask, build_dino
    from acinus.training.multicrop import DICE
    from acinus.training.step import Step
    from acinus.training.team import Team

    network = build_dino(plan, False)
    task = DinoTask(network, type("Batches", (), {"per_epoch": 1}), plan, None, None)
    step = Step(task, plan.schedule, Team(torch.device("cpu")))
    size, side = plan.schedule.batch_size, plan.network.window_px

    def batch(seed):
        dice = torch.Generator().manual_seed(seed)
        tiles = torch.randint(256, (size, side, side, 3), dtype=torch.uint8, generator=dice)
        return torch.rand(size, 2 + plan.crops.local_count, DICE, generator=dice), tiles

    return network.train(), step, batch


@pytest.mark.parametrize("name", ["bony", "bonywave"])
def test_the_recipes_have_the_published_settings_and_schedules(name):
    plan = plan_run(DinoRecipe, name)
    network, crops, dino, schedule = plan.network, plan.crops, plan.dino, plan.schedule
    assert (network.backbone, network.window_px) == ("xcit_medium_24_p16_224", 224)
    assert (network.haar_levels, network.haar_bands) == (name == "bonywave", "approximation")
    assert (crops.global_scale, crops.local_scale) == ((0.25, 1), (0.05, 0.25))
    assert (crops.local_count, dino.outputs, dino.drop_path) == (5, 4096, 0.1)
    assert (dino.student_temperature, dino.centre_momentum) == (0.1, 0.9)
    assert (schedule.epochs, schedule.batch_size, schedule.clip) == (15, 64, 3)
    assert (schedule.frozen_epochs, schedule.mixed_precision, plan.pretrained) == (1, True, False)

    def along(value_at):  # 24 GPUs, and 100 steps an epoch
        return np.array([value_at(Clock(step, 100, 24)) for step in range(1500)])

    def cosine(first, last, steps):
        return last + (first - last) * np.cos(np.linspace(0, np.pi / 2, steps + 1)[:-1]) ** 2

    peak = 7.5e-4 * 24 * 64 / 256
    rates = np.concatenate([np.linspace(peak / 1000, peak, 1000), cosine(peak, 2e-6, 500)])
    assert np.allclose(along(schedule.rate_at), rates, rtol=1e-9, atol=0)
    assert np.allclose(along(schedule.decay_at), cosine(0.05, 0.4, 1500), rtol=1e-9)
    assert np.allclose(along(schedule.momentum_at), cosine(0.996, 1, 1500), rtol=1e-9)
    temperatures = np.repeat([*np.linspace(0.04, 0.07, 10), *[0.07] * 5], 100)
    assert np.allclose(along(schedule.temperature_at), temperatures, rtol=1e-9)


def test_the_documented_recipe_is_bonys():
    [recipe] = blocks("docs/pretraining.md", "toml")
    bony = plan_run(DinoRecipe, "bony").model_dump(exclude={"about"})
    assert DinoRecipe(**tomllib.loads(recipe)).model_dump(exclude={"about"}) == bony


@given(epochs=st.integers(1, 40), steps=st.integers(1, 9), batches=st.integers(1, 30))
def test_a_run_of_any_length_warms_up_and_then_only_falls(epochs, steps, batches):
    schedule = DinoSchedule(epochs=epochs)
    rates = [schedule.rate_at(Clock(step, steps, batches)) for step in range(epochs * steps)]
    top = int(np.argmax(rates))
    assert rates[top] == pytest.approx(7.5e-4 * batches / 4)
    assert top <= 2 / 3 * len(rates)
    assert rates[top:] == sorted(rates[top:], reverse=True)


@pytest.mark.parametrize("name", ["bony", "bonywave"])
def test_the_full_networks_take_a_step(name):
    plan = plan_run(DinoRecipe, name, changes={"schedule.batch_size": 2, "crops.local_count": 1})
    network, step, batch = stepper(plan)
    student, teacher = network.student.encoder, network.teacher.encoder
    assert round(sum(own.numel() for own in student.parameters()) / 1e6) == 84
    assert student.images(batch(0)[1], None).shape[-1] == (224 if name == "bony" else 112)
    before = [block.mlp.fc1.bias.clone() for block in teacher.backbone.blocks]
    loss = step(iter([batch(0)]), Clock(900, 100, 1))
    assert abs(loss - math.log(4096)) < 1
    for old, slow, fast in zip(
        before, teacher.backbone.blocks, student.backbone.blocks, strict=True
    ):
        assert not torch.equal(old, fast.mlp.fc1.bias)
        assert not torch.equal(old, slow.mlp.fc1.bias)


def test_views_that_shrink_to_one_pixel_get_true_gradients():
    """Of a kernel that lies on one pixel, only the middle meets any data."""
    changes = {"network.window_px": 32, "network.haar_levels": 1, "crops.local_count": 0}
    changes |= {"schedule.batch_size": 16}
    network, step, batch = stepper(plan_run(DinoRecipe, None, None, "test_resnet", None, changes))
    layer = network.student.encoder.backbone.layer4[0].conv1
    for turn in range(5):
        step(iter([batch(turn)]), Clock(turn, 10, 1))
        middle = layer.weight.grad[..., 1, 1]
        assert layer.weight.grad.count_nonzero() == middle.count_nonzero()
    assert middle.any()


def test_a_step_clips_freezes_decays_and_averages_as_published():
    changes = TINY | {"schedule.batch_size": 4, "schedule.clip": 0.01, "schedule.accumulation": 2}
    changes |= {"schedule.mixed_precision": False, "schedule.teacher_momentum": 0.9}
    network, step, batch = stepper(plan := plan_run(DinoRecipe, None, changes=changes))
    outputs, last = [], network.student.head.last.weight
    network.teacher.register_forward_hook(lambda *call: outputs.append(call[2]))
    before = [own.clone() for own in network.teacher.parameters()]
    step(map(batch, (0, 1)), Clock(0, 1, 2))

    assert torch.equal(last, before[-1])
    norms = [own.grad.norm() for own in network.student.parameters() if own is not last]
    assert max(norms) < 0.0101
    assert sum(norm > 0.0099 for norm in norms) > 3  # each tensor by itself
    pairs = zip(before, network.student.parameters(), network.teacher.parameters(), strict=True)
    assert all(torch.allclose(0.9 * old + 0.1 * own, new, atol=1e-7) for old, own, new in pairs)
    assert torch.allclose(network.centre, 0.1 * torch.cat(outputs).mean(dim=(0, 1)), atol=1e-7)

    step(map(batch, (2, 3)), clock := Clock(20, 1, 2))
    assert not torch.equal(last, before[-1])
    decayed, spared = step.optimiser.param_groups
    assert (decayed["weight_decay"], spared["weight_decay"]) == (plan.schedule.decay_at(clock), 0)
    assert {own.ndim for own in spared["params"]} == {1}
    assert all(own.grad is None for own in network.teacher.parameters())


def test_the_loss_is_the_mean_over_pairs_of_different_views():
    from torch.nn.functional import cross_entropy

    from acinus.training.dino_task import dino_loss

    torch.manual_seed(0)
    logits, targets = torch.randn(7, 5, 11), torch.randn(2, 5, 11).softmax(dim=2)
    pairs = [cross_entropy(logits[s], targets[t]) for t, s in product(range(2), range(7)) if s != t]
    assert dino_loss(logits, targets) == pytest.approx(sum(pairs) / 12)


@pytest.mark.parametrize("levels", [1, 2, 3])
def test_haar_equals_pywavelets(levels):
    from acinus.nets.haar import Haar

    images = torch.tensor(np.random.default_rng(levels).normal(size=(2, 3, 16, 24)))
    approximation, *details = pywt.wavedec2(images.numpy(), "haar", level=levels)
    assert np.allclose(Haar(levels)(images), approximation / 2**levels)
    found = Haar(levels, details=True)(images).numpy()
    assert np.allclose(found[:, :12], np.hstack([approximation, *details[0]]) / 2**levels)
    # The finer levels are folded into channels, so each coarse pixel holds its own block's.
    finer = [band / 2 ** (levels - n) for n, own in enumerate(details) for band in own if n]
    blocks = [
        band[..., : band.shape[2] >> 4 - levels, : band.shape[2] >> 4 - levels] for band in finer
    ]
    wanted = np.concatenate([[], *(own[0].ravel() for own in blocks)])
    assert np.allclose(np.sort(found[0, 12:, 0, 0]), np.sort(wanted))


def test_pretrained_weights_start_by_reading_the_approximation_alone():
    from acinus.models.patterns_part import Network
    from acinus.nets.backbones import Weights
    from acinus.nets.tile_classifier import TileEncoder

    shape = Network(backbone="resnet10t", haar_levels=1)
    narrow = TileEncoder(shape).eval()
    given = Weights(narrow.backbone.state_dict())
    wide = TileEncoder(shape.model_copy(update={"haar_bands": "all"}), given).eval()
    tiles = torch.randint(256, (2, 64, 64, 3))
    assert torch.allclose(wide(tiles), narrow(tiles), atol=1e-5)


def views_of(tile, crops, count=300):
    from acinus.training.multicrop import DICE, make_views

    dice = torch.rand(count, 7, DICE, generator=torch.Generator().manual_seed(0))
    tiles = torch.tensor(tile).expand(count, *tile.shape)
    return [views.numpy() for views in make_views(tiles, dice, crops, 16)]


def test_views_have_the_stated_areas_and_every_turn():
    """Red and green hold each pixel's column and row, so a view tells where it was taken."""
    ramps = np.stack([*np.meshgrid(np.arange(32), np.arange(32)), np.zeros((32, 32))], axis=2)
    wide, _ = views_of(ramps, PLAIN)
    assert all(
        np.allclose(v, ramps, atol=1e-3) or np.allclose(v, ramps[:, ::-1], atol=1e-3)
        for v in wide[0]
    )
    groups = views_of(ramps, Crops(colour=0, blur=False))
    assert [views.shape for views in groups] == [(2, 300, 32, 32, 3), (5, 300, 16, 16, 3)]
    for views, bounds in zip(groups, ((0.25, 1), (0.05, 0.25)), strict=True):
        side = views.shape[2]
        middle = views[:, :, side // 2 - 1 :, side // 2 - 1 :, :2].reshape(
            -1, side // 2 + 1, side // 2 + 1, 2
        )
        axes = np.stack([middle[:, 0, 1], middle[:, 1, 0]], axis=1) - middle[:, :1, 0]
        areas = np.linalg.det(axes) * (side / 32) ** 2
        assert (np.abs(areas).min(), np.abs(areas).max()) == pytest.approx(bounds, abs=0.01)
        assert (areas > 0).mean() == pytest.approx(0.5, abs=0.06)
        angles = np.degrees(np.arctan2(axes[:, 0, 1], axes[:, 0, 0])).round() % 360
        assert {0, 90, 180, 270} < set(angles)
        assert (angles % 90 == 0).mean() == pytest.approx(0.5, abs=0.06)


def test_colour_and_blur_agree_with_torchvision_and_scipy(cancer_pixels):
    from scipy.ndimage import gaussian_filter
    from torchvision.transforms.v2 import functional

    from acinus.training.multicrop import DICE, make_views

    tile = torch.tensor(cancer_pixels[900:1124, 2000:2224])
    still = torch.tensor([1, 0.5, 0.5, 0.5, 1, 0, 1, 0.5, 0, 0.5, 0.5, 0.5, 0.5, 1, 1, 1, 0, 1])
    assert len(still) == DICE

    def second_view(**changes):
        dice = still.repeat(1, 2, 1)
        for place, value in changes.items():
            dice[..., int(place[1:])] = value
        return make_views(tile[None], dice, Crops(local_count=0), 16)[0][1, 0]

    image = tile.permute(2, 0, 1) / 255
    for changes, wanted in (
        ({}, image),
        ({"d9": 1}, functional.adjust_brightness(image, 1.4)),
        ({"d10": 0}, functional.adjust_contrast(image, 0.6)),
        ({"d11": 1}, functional.adjust_saturation(image, 1.2)),
        ({"d13": 0}, functional.rgb_to_grayscale(image, 3)),
        ({"d17": 0}, functional.solarize(image, 0.5)),
    ):
        assert (second_view(**changes) - 255 * wanted.permute(1, 2, 0)).abs().max() < 1.1, changes
    turned = second_view(d12=1) - 255 * functional.adjust_hue(image, 0.1).permute(1, 2, 0)
    assert (turned - turned.mean(dim=2, keepdim=True)).abs().mean() < 4  # HSV's hue is not linear
    blurred = gaussian_filter(tile.numpy().astype(float), (2, 2, 0))
    assert np.abs(second_view(d15=0, d16=1).numpy() - blurred)[8:-8, 8:-8].max() < 0.2


@pytest.mark.parametrize(
    ("information", "entropy", "remedy"),
    [
        ([0] * 5 + [0.5] * 10, 5, None),  # slow to wake
        ([0] * 4 + [2e-4, 1e-3, 6e-3, 0.015, 0.03], 8.3, None),  # and still climbing
        ([0] * 4 + [2e-4, 1e-3, 1.1e-3, 1e-3], 8.3, "final_teacher_temperature"),
        ([0] * 5 + [1e-6, 1e-5], 8.3, "final_teacher_temperature"),
        ([1, 1, 0.01, 1, 1], 5, None),
        ([0] * 6, 8.3, None),
        ([0] * 7, 8.3, "final_teacher_temperature"),
        ([1, 0.01, 0.01], 8.3, "final_teacher_temperature"),
        ([1, 0.01, 0.01], 0.1, "centre_momentum"),
    ],
)
def test_collapse_is_told_from_a_slow_start(information, entropy, remedy):
    from acinus.training.collapse import check_for_collapse

    plan = plan_run(DinoRecipe, "bony")
    history = [
        {"loss": 8, "teacher_entropy": entropy, "teacher_information": i} for i in information
    ]
    for epochs in range(1, len(history) + (not remedy)):
        check_for_collapse(history[:epochs], 1800, plan)
    if remedy:
        with pytest.raises(TrainingError, match=f"collapsed: for 2 epochs.*{remedy}"):
            check_for_collapse(history, 1800, plan)


@pytest.mark.parametrize("backbone", ["test_vit", "test_resnet", "test_convnext", "mixer_s32_224"])
def test_other_kinds_of_backbone_take_steps(backbone):
    changes = TINY | {"network.depth": None, "network.window_px": 64, "crops.local_px": 32}
    plan = plan_run(DinoRecipe, None, None, backbone, None, changes | {"schedule.batch_size": 2})
    network, step, batch = stepper(plan)
    assert torch.isfinite(step(iter([batch(0)]), Clock(0, 1)))
    assert network.centre.any()


def test_a_pretrained_transformer_goes_on_gently():
    scratch, pretrained = (
        plan_run(DinoRecipe, "bony", None, "test_vit", None, {"pretrained": own}).schedule
        for own in (False, True)
    )
    assert (scratch.learning_rate, pretrained.learning_rate) == (7.5e-4, 1e-4)
    whole = plan_run(DinoRecipe, None, changes={"pretrained": True})
    assert (whole.schedule.learning_rate, whole.network.depth) == (1e-4, None)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"crops.global_scale": [0.9, 0.2]}, "least and the largest"),
        ({"network.haar_bands": "all"}, "needs haar_levels"),
        ({"network.haar_levels": 3, "network.window_px": 100}, "multiple of 8"),
        ({"network.haar_levels": 2, "crops.local_px": 50}, "halve"),
        ({"network.decoder": [8]}, "segmenter"),
        ({"schedule.warmup_share": 0.1}, "no such setting"),
    ],
)
def test_a_wrong_setting_is_named(setting, message):
    with pytest.raises(UsageError, match=message):
        plan_run(DinoRecipe, None, changes=setting)
