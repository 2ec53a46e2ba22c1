"""Saving a frozen network the passes over memory that its batch norms take."""

from timm.models.resnet import BasicBlock, Bottleneck, ResNet
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval


def fold_batch_norms(network: nn.Module) -> None:
    """Only in timm's ResNets, where each is known to follow its convolution directly."""
    for block in [
        own for own in network.modules() if type(own) in (ResNet, BasicBlock, Bottleneck)
    ]:
        for number in "123":
            conv, norm = (getattr(block, kind + number, None) for kind in ("conv", "bn"))
            if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                setattr(block, f"conv{number}", fuse_conv_bn_eval(conv, norm))
                setattr(block, f"bn{number}", nn.Identity())
