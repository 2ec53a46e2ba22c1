"""Exact self-attention over a bag of any size, in memory that grows only with its length."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch._higher_order_ops.scan import scan
from torch.nn.functional import scaled_dot_product_attention

ROWS_AT_ONCE = 2048
EXPORTED_ROWS_AT_ONCE = 64
"""An exported graph holds the scores of these rows whole, where PyTorch's kernel never does."""


class AttentionLayer(nn.Module):
    """(N, width) -> (N, width), with a feed-forward part where `hidden` is given."""

    def __init__(self, width: int, heads: int, hidden: int = 0, dropout: float = 0.1) -> None:
        super().__init__()
        self.shape, self.scale = (heads, width // heads), (width // heads) ** -0.5
        self.norm, self.dropout = nn.LayerNorm(width), nn.Dropout(dropout)
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.feed_forward = None
        if hidden:
            self.feed_forward = nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width)
            )

    def forward(self, tokens: Tensor) -> Tensor:
        keys, values = self._keys_and_values(tokens)

        def attend(rows: Tensor) -> Tensor:
            if torch.compiler.is_exporting():
                return self._mixed(rows, self._weights(rows, keys) @ values)
            queries = self._by_head(self.query(self.norm(rows)))
            found = scaled_dot_product_attention(queries[None], keys.mT[None], values[None])
            return self._mixed(rows, found[0])

        return _by_rows(attend, tokens)

    def first_row(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The first token's result alone, and its (N,) attention as the mean over the heads."""
        keys, values = self._keys_and_values(tokens)
        weights = self._weights(tokens[:1], keys)
        return self._mixed(tokens[:1], weights @ values)[0], weights.mean(dim=0)[0]

    def _keys_and_values(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """(heads, depth, N) and (heads, N, depth)."""
        normed = self.norm(tokens)
        keys = self.key(normed).unflatten(1, self.shape).permute(1, 2, 0)
        return keys, self._by_head(self.value(normed))

    def _weights(self, rows: Tensor, keys: Tensor) -> Tensor:
        return (self._by_head(self.query(self.norm(rows)) * self.scale) @ keys).softmax(dim=2)

    def _by_head(self, rows: Tensor) -> Tensor:
        return rows.unflatten(1, self.shape).transpose(0, 1)

    def _mixed(self, rows: Tensor, found: Tensor) -> Tensor:
        rows = rows + self.dropout(self.out(found.transpose(0, 1).flatten(1)))
        return rows + self.dropout(self.feed_forward(rows)) if self.feed_forward else rows


def _by_rows(work: Callable[[Tensor], Tensor], tokens: Tensor) -> Tensor:
    """`work` on some rows at a time. Exported, the loop is ONNX's own."""
    count = tokens.shape[0]
    if not torch.compiler.is_exporting():
        result = torch.empty_like(tokens)
        for start in range(0, count, ROWS_AT_ONCE):
            result[start : start + ROWS_AT_ONCE] = work(tokens[start : start + ROWS_AT_ONCE])
        return result
    starts = torch.arange(0, count, EXPORTED_ROWS_AT_ONCE)
    places = (starts[:, None] + torch.arange(EXPORTED_ROWS_AT_ONCE)).clamp(max=count - 1)
    _, parts = scan(
        lambda nothing, own: (nothing.clone(), work(tokens.index_select(0, own))),
        torch.zeros(1),
        places,
    )
    return parts.flatten(0, 1).index_select(0, torch.arange(count))
