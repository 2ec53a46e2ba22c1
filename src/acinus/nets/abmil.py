"""Gated attention pooling, alone or after PathOS's two plain transformer layers.

Ilse et al., "Attention-based deep multiple instance learning", ICML 2018.
"""

from torch import Tensor, nn

from acinus.nets.attention import AttentionLayer

FEED_FORWARD_WIDTH = 2048


class GatedAttention(nn.Module):
    """(rows, columns, width) tokens -> (width,) summary, and each token's share of it."""

    def __init__(self, width: int, attention_width: int, layers: int = 0, heads: int = 1) -> None:
        super().__init__()
        hidden = min(FEED_FORWARD_WIDTH, 4 * width)
        self.layers = nn.ModuleList(AttentionLayer(width, heads, hidden) for _ in range(layers))
        self.content, self.gate = (nn.Linear(width, attention_width) for _ in range(2))
        self.score = nn.Linear(attention_width, 1)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        tokens = tokens.flatten(0, 1)
        for layer in self.layers:
            tokens = layer(tokens)
        scores = self.score(self.content(tokens).tanh() * self.gate(tokens).sigmoid())
        weights = scores[:, 0].softmax(dim=0)
        return weights @ tokens, weights
