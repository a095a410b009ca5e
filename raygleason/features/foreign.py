"""Other tools' feature files: TRIDENT, CLAM, STAMP and plain arrays."""

import io

import h5py
import numpy as np

from raygleason.features.bag import Bag
from raygleason.messages.errors import SlideError


def read_hdf5(content: bytes) -> Bag:
    with h5py.File(io.BytesIO(content)) as file:
        is_stamp = "feats" in file
        if not is_stamp and "features" not in file:
            raise SlideError("It holds neither 'features' nor 'feats'. Give the folder of features, not of patches.")
        features = file["feats" if is_stamp else "features"]
        coords = file.get("coords")
        if is_stamp:
            size, encoder = file.attrs.get("tile_size_um"), file.attrs.get("extractor")
        else:
            size, encoder = coords and coords.attrs.get("patch_size_level0"), features.attrs.get("encoder")
        return Bag(
            features[()],
            None if coords is None else np.reshape(coords[()], (-1, 2)),
            float(size) if size else None,
            "µm" if is_stamp else "px",
            (encoder.decode() if isinstance(encoder, bytes) else str(encoder)) if encoder else None,
            # Our own exports carry these two.
            file.attrs.get("slide_fingerprint"),
            bool(file.attrs.get("tuned_its_encoder")),
        )


def read_tensor(content: bytes) -> Bag:
    import torch  # slow to import, and only this format needs it

    remedy = "It must hold one tensor of patches by features. Save it with torch.save(tensor, path)."
    try:
        tensor = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except Exception as error:  # torch's own message advises loading it unsafely
        raise SlideError(f"It is damaged, or holds objects that are not safe to load. {remedy}") from error
    if not isinstance(tensor, torch.Tensor):
        raise SlideError(f"It holds a {type(tensor).__name__}. {remedy}")
    return Bag(tensor.detach().float().numpy())


def read_array(content: bytes) -> Bag:
    return Bag(np.load(io.BytesIO(content), allow_pickle=False))
