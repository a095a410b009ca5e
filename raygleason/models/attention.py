"""Gated attention MIL (Ilse et al. 2018), a baseline."""

import torch
from torch import nn

from raygleason.graphs.batch import Batch
from raygleason.models.graph.network import Output, dropout

DROPOUT = 0.25


class AttentionNetwork(nn.Module):
    """It is given graphs without edges."""

    def __init__(self, inputs: int, width: int = 64) -> None:
        super().__init__()
        self.embed, self.content_and_gate = nn.Linear(inputs, width), nn.Linear(width, width)
        self.attend, self.head = nn.Linear(width // 2, 1), nn.Linear(width, 1)

    def forward(self, batch: Batch) -> Output:
        present = batch.mask > 0
        # A CPU skips the padding, which is most of a batch of unequal slides. A CUDA graph needs fixed shapes.
        if batch.mask.is_cuda:
            outputs = self._of_patches(batch.propagated)
        else:
            outputs = torch.zeros(*present.shape, 2).index_put((present,), self._of_patches(batch.propagated[present]))
        logits, scores = outputs.unbind(-1)
        score = (logits.masked_fill(~present, -torch.inf).softmax(dim=1) * scores).sum(dim=1)
        return Output(score, torch.zeros_like(score))

    def _of_patches(self, patches: torch.Tensor) -> torch.Tensor:
        """Each patch's attention logit and score. The head is linear, so it can come before the pooling."""
        nodes = self.embed(patches).relu()
        nodes = dropout(nodes, DROPOUT) if self.training else nodes
        content, gate = self.content_and_gate(nodes).chunk(2, dim=-1)
        return torch.cat([self.attend(content.tanh() * gate.sigmoid()), self.head(nodes)], dim=-1)
