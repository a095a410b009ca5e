"""A baseline network."""

import torch
from torch import nn

from raygleason.graphs.batch import Batch
from raygleason.models.graph.network import Output


class AttentionNetwork(nn.Module):
    """Gated attention MIL (Ilse et al. 2018), a baseline. It is given graphs without edges."""

    def __init__(self, inputs: int, width: int = 128) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Dropout(0.25))
        self.content, self.gate = nn.Linear(width, width // 2), nn.Linear(width, width // 2)
        self.attend, self.head = nn.Linear(width // 2, 1), nn.Linear(width, 1)

    def forward(self, batch: Batch) -> Output:
        nodes = self.embed(batch.propagated)
        logits = self.attend(self.content(nodes).tanh() * self.gate(nodes).sigmoid())[..., 0]
        attention = logits.masked_fill(batch.mask == 0, -torch.inf).softmax(dim=1)
        score = self.head(attention[:, None] @ nodes)[:, 0, 0]
        return Output(score, torch.zeros_like(score))
