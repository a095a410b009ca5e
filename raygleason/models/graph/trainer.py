"""A network with its optimiser and its graphs: one epoch of steps, or one pass of scoring."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

from raygleason.config.schema import Training
from raygleason.graphs.batch import GraphSet

BatchFunction = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


class Trainer:
    """`levels` is each graph's place on an ordinal scale from 0. With two levels the loss is plain cross-entropy."""

    def __init__(self, network: nn.Module, graphs: GraphSet, levels: np.ndarray, settings: Training) -> None:
        device = graphs.device
        self.network, self.graphs, self.batch_size = network.to(device), graphs, settings.batch_size
        steps = torch.arange(max(1, int(np.ceil(levels.max()))), device=device)
        self.targets = (torch.tensor(levels, dtype=torch.float32, device=device)[:, None] - steps).clamp(0, 1)
        self.cuts = nn.Parameter(steps.float())
        self.parameters = [*network.parameters(), self.cuts]
        on_gpu = device.type == "cuda"
        self.optimiser = torch.optim.AdamW(
            self.parameters, settings.learning_rate, weight_decay=settings.weight_decay, fused=True, capturable=on_gpu
        )
        self._capacity = graphs.capacity(self.batch_size) if on_gpu else None

        initial = [parameter.detach().clone() for parameter in self.parameters]
        self._step: BatchFunction = self._eager_step
        self._score: BatchFunction = self._eager_score
        if on_gpu:
            self._step, self._score = self._captured(self._step), self._captured(self._score)
        else:
            self._step(torch.zeros(1, dtype=torch.long), torch.zeros(1))
        # Those first steps only made the optimiser's state, which must exist before it can be restored in place.
        for tensor in self.state().values():
            tensor.zero_()
        for parameter, value in zip(self.parameters, initial, strict=True):
            parameter.detach().copy_(value)

    def state(self) -> dict[str, torch.Tensor]:
        """The live tensors of the weights and the optimiser."""
        return {
            f"{index}.{name}": tensor.detach()
            for index, parameter in enumerate(self.parameters)
            for name, tensor in {"value": parameter, **self.optimiser.state[parameter]}.items()
        }

    def epoch(self, order: np.ndarray) -> torch.Tensor:
        """Train on these graphs in this order, and give their mean loss."""
        return torch.cat(self._over_batches(self._step, order))[: len(order)].mean()

    def scores(self, ids: np.ndarray) -> torch.Tensor:
        return torch.cat(self._over_batches(self._score, ids))[: len(ids)]

    def loss(self, scores: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        """Each graph's cumulative-logit loss."""
        return binary_cross_entropy_with_logits(self._logits(scores), self.targets[ids], reduction="none").sum(dim=1)

    def levels(self, scores: torch.Tensor) -> torch.Tensor:
        return (self._logits(scores) > 0).sum(dim=1)

    def _logits(self, scores: torch.Tensor) -> torch.Tensor:
        # The cuts are centred, so that an ensemble's networks share a zero.
        return scores[:, None] - (self.cuts - self.cuts.mean())

    def _over_batches(self, function: BatchFunction, ids: np.ndarray) -> list[torch.Tensor]:
        # A captured step has one batch size, so the last batch is filled up with graphs of no weight.
        length = len(ids) + (-len(ids) % self.batch_size if self._capacity else 0)
        filled = torch.from_numpy(np.resize(ids, length)).to(self.graphs.device, non_blocking=True)
        weights = (torch.arange(length, device=filled.device) < len(ids)).float()
        return list(map(function, filled.split(self.batch_size), weights.split(self.batch_size)))

    def _eager_step(self, ids: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        output = self.network.train()(self.graphs.batch(ids, self._capacity))
        losses = self.loss(output.score, ids)
        self.optimiser.zero_grad()
        (((losses + output.penalty) * weights).sum() / weights.sum().clamp(min=1)).backward()
        self.optimiser.step()
        return losses.detach()

    @torch.no_grad()
    def _eager_score(self, ids: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        return self.network.eval()(self.graphs.batch(ids, self._capacity)).score

    def _captured(self, function: BatchFunction) -> BatchFunction:
        """The function as a CUDA graph: launching its 200 small kernels one by one takes longer than running them."""
        ids = torch.zeros(self.batch_size, dtype=torch.long, device=self.graphs.device)
        weights = torch.zeros_like(ids, dtype=torch.float32)
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(3):
                function(ids, weights)
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=side):
            result = function(ids, weights)

        def replay(new_ids: torch.Tensor, new_weights: torch.Tensor) -> torch.Tensor:
            ids.copy_(new_ids)
            weights.copy_(new_weights)
            graph.replay()
            return result.clone()

        return replay
