"""Normalised patches in; a slide's Parquet file out."""

import numpy as np

from raygleason.encoders.weights import Weights
from raygleason.errors import SlideError
from raygleason.features.embeddings import write_embeddings
from raygleason.runs.folder import RunFolder
from raygleason.stages.reading import Parcel
from raygleason.stages.worker import Worker


class SlideEncoder:
    def __init__(self, folder: RunFolder, weights: Weights, worker: Worker) -> None:
        from raygleason.encoders.inference import Encoder  # the driver names this class, and has no use for torch

        self.folder, self.label, self.worker = folder, weights.id.label, worker
        self.encoder = Encoder(weights, worker.device, worker.threads)

    def __call__(self, parcel: Parcel) -> Parcel:
        if not parcel.arrays:
            return parcel
        if finished := Parcel.if_finished(parcel.task, self.folder):
            return finished
        embeddings = self.encoder(parcel.arrays["pixels"])
        if not np.isfinite(embeddings).all():
            return Parcel(parcel.task, SlideError("The encoder gave NaN for it. Try --set encoder.precision=fp32."))
        facts = parcel.facts | {"encoder": self.label, "worker": self.worker.name}
        location = self.folder.embeddings(parcel.task.name)
        write_embeddings(location, facts, parcel.arrays["xy"], parcel.arrays["blue_ratios"], embeddings)
        return Parcel(parcel.task, facts=facts)
