"""The grader's networks, its gate and its calibration."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acinus.models.bag import Bag, gated, laid_out
from acinus.models.calibration import fit_calibration, group_sets, median_groups, tempered
from acinus.models.grader import Aggregator, Grader
from acinus.models.onnx_runner import onnx_runner

WIDTH = 24
KINDS = ("abmil", "transmil", "transformer")
CHANCES = st.lists(st.floats(0, 1), min_size=6, max_size=6).filter(lambda p: sum(p) > 0.01)


def random_bag(size, seed=0):
    rng = np.random.default_rng(seed)
    coords = np.column_stack(np.divmod(rng.permutation(size), 9))
    return Bag(rng.normal(size=(size, WIDTH)).astype("f4"), coords, rng.uniform(50, 500, size))


def stored(kind):
    from acinus.models.networks import build_grader, export_grader

    settings = Aggregator(kind=kind, width=8, heads=2, attention_width=4)
    network = build_grader(WIDTH, settings, "coral").eval()
    return settings, network, export_grader(network, settings, "coral")


@pytest.fixture(scope="module", params=KINDS)
def graders(request, train_extra):
    """With ONNX Runtime and with PyTorch, from one file."""
    import torch

    from acinus.models.torch_runner import torch_runner
    from acinus.models.weights import load_weights

    torch.manual_seed(0)
    settings, network, weights = stored(request.param)
    assert b"site-packages" not in weights
    runs = onnx_runner(weights), torch_runner(load_weights(network, weights), torch.device("cpu"))
    return [Grader(settings, None, [run]) for run in runs]


@pytest.mark.parametrize("size", [1, 2, 65, 2500])
def test_both_runners_agree_on_a_bag_of_any_size(graders, size):
    (onnx, onnx_attention), (torch, torch_attention) = (own([random_bag(size)]) for own in graders)
    assert onnx == pytest.approx(torch, abs=1e-5)
    assert onnx_attention == pytest.approx(torch_attention, abs=1e-6)
    assert (onnx.sum(), onnx_attention.sum()) == pytest.approx((1, 1), abs=1e-5)
    assert onnx_attention.min() > 0  # no tile is dropped


@pytest.mark.parametrize("placed", [True, False])
def test_the_result_does_not_depend_on_the_order_of_tiles_or_slides(graders, placed):
    bag, other, order = random_bag(50), random_bag(50, 1), np.random.default_rng(2).permutation(50)
    bag = Bag(bag.features, bag.coords * placed)
    shuffled = Bag(bag.features[order], bag.coords[order])
    for grader in graders:
        (first, attention), (second, moved) = grader([bag]), grader([shuffled])
        assert np.array_equal(first, second)
        assert np.array_equal(attention[order], moved)
        assert np.array_equal(grader([bag, other])[0], grader([other, shuffled])[0])


@pytest.mark.parametrize("kind", KINDS)
def test_a_bags_loss_does_not_depend_on_its_batch(train_extra, kind):
    import torch

    from acinus.models.networks import build_grader
    from acinus.training.bag_task import BagTask

    task = BagTask.__new__(BagTask)
    task.network = build_grader(WIDTH, Aggregator(kind=kind, width=8, heads=2), "coral").eval()
    task._part = type("Part", (), {"loss": "coral"})
    bags = [
        [torch.tensor(random_bag(n).features), torch.tensor(laid_out(np.arange(n), kind))]
        for n in (3, 90)
    ]
    alone = [task.loss(torch.tensor([group]), *bag).item() for group, bag in enumerate(bags)]
    together = task.loss(torch.tensor([0, 1]), *bags[0], *bags[1])
    assert together.item() == pytest.approx(np.mean(alone), rel=1e-5)


def test_attention_in_chunks_equals_pytorchs_own_layer(train_extra):
    import torch

    from acinus.nets.attention import ROWS_AT_ONCE, AttentionLayer

    ours = AttentionLayer(8, 2, 16).eval()
    theirs = torch.nn.TransformerEncoderLayer(8, 2, 16, norm_first=True).eval()
    with torch.no_grad():
        for name in ("weight", "bias"):
            parts = [getattr(layer, name) for layer in (ours.query, ours.key, ours.value)]
            getattr(theirs.self_attn, f"in_proj_{name}").copy_(torch.cat(parts))
        theirs.self_attn.out_proj, theirs.linear1 = ours.out, ours.feed_forward[1]
        theirs.linear2, tokens = ours.feed_forward[3], torch.randn(ROWS_AT_ONCE + 5, 8)
        assert torch.allclose(ours(tokens.clone()), theirs(tokens), atol=1e-5)
        assert torch.allclose(ours.first_row(tokens)[0], theirs(tokens)[0], atol=1e-5)


_LARGE_BAG = """
import sys, numpy as np
from acinus.models.bag import Bag
from acinus.models.grader import Aggregator, Grader
from acinus.models.onnx_runner import onnx_runner
settings, weights = Aggregator.model_validate_json(sys.argv[1]), sys.stdin.buffer.read()
run = onnx_runner(weights, frugal=True)
if sys.argv[2] == "torch":
    import torch
    from acinus.models import networks, torch_runner
    network = networks.load_weights(networks.build_grader(1280, settings, "coral"), weights)
    run = torch_runner.torch_runner(network.eval(), torch.device("cpu"))
features = np.random.default_rng(0).random((50_000, 1280), np.float32)
bag = Bag(features, np.column_stack(np.divmod(np.arange(50_000), 300)))
found, attention = Grader(settings, None, [run])([bag])
print(*found, (attention > 0).sum(), open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_50000_tiles_fit_in_2_gb_in_both_runners(train_extra):
    """Whole, the scores of this one head would take 10 GB. The benchmark has the full widths."""
    from acinus.models.networks import build_grader, export_grader

    settings = Aggregator(kind="transmil", width=16, heads=1)
    weights = export_grader(build_grader(1280, settings, "coral"), settings, "coral")
    found = []
    for runner in ("onnx", "torch"):
        command = [sys.executable, "-c", _LARGE_BAG, settings.model_dump_json(), runner]
        printed = subprocess.run(command, input=weights, capture_output=True, check=True).stdout
        *probabilities, tiles, peak_kb = map(float, printed.split())
        assert (tiles, peak_kb < 2e6) == (50_000, True)
        found.append(probabilities)
    assert found[0] == pytest.approx(found[1], abs=1e-4)


@given(gaps=st.lists(st.floats(-60, 60), min_size=4, max_size=4), score=st.floats(-200, 200))
def test_coral_probabilities_are_never_negative(train_extra, gaps, score):
    import torch

    from acinus.nets.coral import CoralHead, class_probabilities

    head = CoralHead(1, 6).requires_grad_(False)
    head.gaps.copy_(torch.tensor(gaps))
    logits = head(torch.tensor([score]))
    assert (logits.diff() <= 0).all()
    found = class_probabilities(logits)
    assert found.min() >= 0
    assert found.sum().item() == pytest.approx(1, abs=1e-5)


def test_each_group_can_be_the_likeliest_from_the_start(train_extra):
    import torch

    from acinus.nets.coral import CoralHead, class_probabilities

    head = CoralHead(1, 6).requires_grad_(False)
    head.score.weight.fill_(1)
    found = torch.stack([class_probabilities(head(x[None])) for x in torch.linspace(-9, 9, 99)])
    assert found.max(dim=0).values.min() > 0.5


def test_the_gate_masks_only_tiles_that_are_both_blurred_and_odd(graders):
    bag = random_bag(200)
    bag.features[:] *= 5 / np.linalg.norm(bag.features, axis=1, keepdims=True)
    bag.features[:] *= np.random.default_rng(0).uniform(0.95, 1.05, (200, 1))
    bag.features[:5] *= 2
    bag.features[5:10] *= 0.3
    bag.sharpness[3:15] = 5  # 0 to 2 are odd and sharp, and 10 to 14 blurred and ordinary
    assert np.flatnonzero(gated(bag, 40)).tolist() == list(range(3, 10))
    kept = np.r_[:3, 10:200]
    for plain in graders:
        found, attention = Grader(plain.aggregator, 40, plain.members)([bag])
        assert np.array_equal(found, plain([Bag(bag.features[kept], bag.coords[kept])])[0])
        assert np.isnan(attention[3:10]).all()
    assert not gated(Bag(bag.features[:1], bag.coords[:1], np.zeros(1)), 40).any()


def overconfident(rng, size, temperature):
    """Probabilities whose logits are too large by `temperature`, and groups drawn from the true."""
    logits = rng.normal(0, 4, (size, 1)) - np.linspace(-4, 4, 5)
    truth = (rng.logistic(size=(size, 1)) < logits).sum(axis=1)
    return -np.diff(1 / (1 + np.exp(-temperature * logits)), axis=1, prepend=1, append=0), truth


def test_the_temperature_that_spoilt_probabilities_is_found():
    found = fit_calibration(*overconfident(np.random.default_rng(0), 4000, 2), 0.9, "")
    assert found.temperature == pytest.approx(2, rel=0.06)


@pytest.mark.parametrize("coverage", [0.8, 0.9])
def test_sets_reach_their_coverage_over_repeated_splits(coverage, monkeypatch):
    monkeypatch.setattr("acinus.models.calibration._TEMPERATURES", [1.0])
    rng, held = np.random.default_rng(1), []
    probabilities, truth = overconfident(rng, 3000, 3)
    for _ in range(400):
        fit, test = np.split(rng.permutation(3000)[:400], [49])
        threshold = fit_calibration(probabilities[fit], truth[fit], coverage, "").threshold
        lowest, highest = group_sets(probabilities[test], threshold).T
        held.append(((lowest <= truth[test]) & (truth[test] <= highest)).mean())
    assert np.mean(held) == pytest.approx(coverage, abs=0.01)


def test_too_few_bags_give_no_sets():
    probabilities, truth = overconfident(np.random.default_rng(0), 9, 1)
    assert fit_calibration(probabilities[:8], truth[:8], 0.9, "").threshold is None
    assert fit_calibration(probabilities, truth, 0.9, "").threshold is not None


@given(CHANCES, st.floats(0, 1), st.floats(0.1, 10))
def test_a_set_holds_the_grade_and_no_temperature_moves_that(chances, threshold, temperature):
    raw = np.array([chances]) / sum(chances)
    [group], [(lowest, highest)] = median_groups(raw), group_sets(raw, threshold)
    assert lowest <= group <= highest
    assert raw[0, lowest : highest + 1].sum() >= threshold - 1e-9
    scaled = tempered(raw, temperature)
    assert scaled.min() >= 0
    assert scaled.sum() == pytest.approx(1)
    if np.abs(raw.cumsum() - 0.5).min() > 1e-6:
        assert median_groups(scaled) == [group]
