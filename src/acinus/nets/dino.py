"""Self-distillation with no labels: a student learns to match its own slow average.

Caron et al., "Emerging properties in self-supervised vision transformers", 2021.
"""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize

from acinus.nets.tile_classifier import TileEncoder


class Head(nn.Module):
    """(N, width) features -> (N, outputs) cosines with learnt prototypes."""

    def __init__(self, width: int, hidden: int, bottleneck: int, outputs: int) -> None:
        super().__init__()
        layers = nn.Linear(width, hidden), nn.Linear(hidden, hidden), nn.Linear(hidden, bottleneck)
        for layer in layers:
            nn.init.trunc_normal_(layer.weight, std=0.02)
            nn.init.zeros_(layer.bias)
        self.mlp = nn.Sequential(layers[0], nn.GELU(), layers[1], nn.GELU(), layers[2])
        self.last = nn.Linear(bottleneck, outputs, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        found = self.mlp(features).float()
        # The temperatures magnify rounding 25 times.
        with torch.autocast(found.device.type, enabled=False):
            return linear(normalize(found), normalize(self.last.weight))


class Learner(nn.Module):
    """Groups of views, each (views, N, side, side, 3) -> (all views, N, outputs)."""

    def __init__(self, encoder: TileEncoder, head: Head) -> None:
        super().__init__()
        self.encoder, self.head = encoder, head

    def forward(self, groups: Sequence[Tensor]) -> Tensor:
        features = torch.cat([self.encoder(views.flatten(0, 1)) for views in groups])
        return self.head(features).unflatten(0, (-1, groups[0].shape[1]))


class Dino(nn.Module):
    """All its state is in tensors, so that it is checkpointed and averaged over processes."""

    centre: Tensor
    recent: Tensor
    """The teacher's mean output, summed over the batches of the step under way."""
    tallies: Tensor
    """Batches, and the sums of the teacher's entropy and information, in the epoch under way."""

    def __init__(self, student: TileEncoder, teacher: TileEncoder, head: Head) -> None:
        """The encoders differ only in that the teacher drops no paths."""
        super().__init__()
        self.student, self.teacher = Learner(student, head), Learner(teacher, copy.deepcopy(head))
        self.teacher.requires_grad_(False).load_state_dict(self.student.state_dict())
        self.register_buffer("centre", torch.zeros(head.last.out_features))
        self.register_buffer("recent", torch.zeros(head.last.out_features))
        self.register_buffer("tallies", torch.zeros(3))

    @torch.no_grad()
    def targets(self, global_views: Tensor, temperature: float) -> Tensor:
        """(2, N, outputs) probabilities.

        The information is the entropy of their mean less their mean entropy: what an output tells
        of its tile. It is zero under both kinds of collapse, the uniform and the single-minded.
        """
        outputs = self.teacher([global_views])
        targets = ((outputs - self.centre) / temperature).softmax(dim=2)
        entropy = torch.special.entr(targets).sum(dim=2).mean()
        information = torch.special.entr(targets.mean(dim=(0, 1))).sum() - entropy
        self.recent += outputs.mean(dim=(0, 1))
        self.tallies += torch.stack([torch.ones_like(entropy), entropy, information])
        return targets

    @torch.no_grad()
    def update_teacher(self, momentum: float, centre_momentum: float, batches: int) -> None:
        slow, fast = tuple(self.teacher.parameters()), tuple(self.student.parameters())
        torch._foreach_lerp_(slow, fast, 1 - momentum)
        self.centre.lerp_(self.recent / batches, 1 - centre_momentum)
        self.recent.zero_()

    def take_tallies(self) -> tuple[float, float]:
        """The teacher's mean entropy and information since the last call, in nats."""
        batches, entropy, information = self.tallies.tolist()
        self.tallies.zero_()
        return entropy / batches, max(0.0, information / batches)
