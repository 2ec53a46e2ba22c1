"""Exact self-attention over a bag of any size, in memory that grows only with its length."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

ROWS_AT_ONCE = 2048
EXPORTED_ROWS_AT_ONCE = 64
"""An exported graph holds the scores of these rows whole, where PyTorch's kernel never does."""


class AttentionLayer(nn.Module):
    """(N, width) -> (N, width), with a feed-forward part where `hidden` is given.

    Where no gradient is kept, the input is overwritten.
    """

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

        if torch.compiler.is_exporting():
            return _scanned(attend, tokens)
        # Without gradients the rows are needed no longer, and take their results' place.
        return in_parts(attend, tokens, None if torch.is_grad_enabled() else tokens)

    def first_row(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The first token's result alone, and its (N,) attention as the mean over the heads."""
        keys, values = self._keys_and_values(tokens)
        weights = self._weights(tokens[:1], keys)
        return self._mixed(tokens[:1], weights @ values)[0], weights.mean(dim=0)[0]

    def _keys_and_values(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """(heads, depth, N) and (heads, N, depth)."""
        keys = in_parts(lambda rows: self.key(self.norm(rows)), tokens)
        values = in_parts(lambda rows: self.value(self.norm(rows)), tokens)
        return keys.unflatten(1, self.shape).permute(1, 2, 0), self._by_head(values)

    def _weights(self, rows: Tensor, keys: Tensor) -> Tensor:
        return (self._by_head(self.query(self.norm(rows)) * self.scale) @ keys).softmax(dim=2)

    def _by_head(self, rows: Tensor) -> Tensor:
        return rows.unflatten(1, self.shape).transpose(0, 1)

    def _mixed(self, rows: Tensor, found: Tensor) -> Tensor:
        rows = rows + self.dropout(self.out(found.transpose(0, 1).flatten(1)))
        return rows + self.dropout(self.feed_forward(rows)) if self.feed_forward else rows


def in_parts(work: Callable[[Tensor], Tensor], rows: Tensor, into: Tensor | None = None) -> Tensor:
    """`work`, which takes each row by itself, without a long bag's worth of values in between."""
    if torch.compiler.is_exporting() or len(rows) <= ROWS_AT_ONCE:
        return work(rows)
    for start in range(0, len(rows), ROWS_AT_ONCE):
        part = work(rows[start : start + ROWS_AT_ONCE])
        into = part.new_empty(len(rows), part.shape[1]) if into is None else into
        into[start : start + ROWS_AT_ONCE] = part
    assert into is not None
    return into


def _scanned(work: Callable[[Tensor], Tensor], tokens: Tensor) -> Tensor:
    """`work` on some rows at a time, as a loop of the exported graph's own."""
    from torch._higher_order_ops.scan import scan

    count = tokens.shape[0]
    starts = torch.arange(0, count, EXPORTED_ROWS_AT_ONCE)
    places = (starts[:, None] + torch.arange(EXPORTED_ROWS_AT_ONCE)).clamp(max=count - 1)
    _, parts = scan(
        lambda nothing, own: (nothing.clone(), work(tokens.index_select(0, own))),
        torch.zeros(1),
        places,
    )
    return parts.flatten(0, 1).index_select(0, torch.arange(count))
