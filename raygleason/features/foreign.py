"""Other tools' feature files: TRIDENT, CLAM, STAMP and plain arrays."""

import io
import threading
from typing import Any

import h5py
import numpy as np

from raygleason.features.bag import Bag
from raygleason.messages.errors import SlideError

# What a pickled array of floats names. NumPy 1 and 2 keep the function that rebuilds it in different modules.
_rebuild_array = np.empty(0).__reduce__()[0]
ARRAY_GLOBALS: list[Any] = [
    *((_rebuild_array, f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")),
    *(np.ndarray, np.dtype, np.dtypes.Float16DType, np.dtypes.Float32DType, np.dtypes.Float64DType),
]
_allowing_arrays = threading.Lock()  # torch has one list of what may be loaded, for all threads
_parsing_header = threading.Lock()  # NumPy's uses ast, which in Python 3.11 can fail at random across threads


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
            None if coords is None else np.asarray(coords[()]),
            float(size) if size else None,
            "µm" if is_stamp else "px",
            (encoder.decode() if isinstance(encoder, bytes) else str(encoder)) if encoder else None,
            # Our own exports carry the rest.
            file.attrs.get("slide_fingerprint"),
            bool(file.attrs.get("tuned_its_encoder")),
            tissue=np.asarray(file["tissue_share"][()], np.float32) if "tissue_share" in file else None,
        )


def read_tensor(content: bytes) -> Bag:
    import torch  # slow to import, and only this format needs it

    remedy = "It must hold one tensor of patches by features. Save it with torch.save(tensor, path)."
    try:
        with _allowing_arrays, torch.serialization.safe_globals(ARRAY_GLOBALS):
            tensor = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except Exception as error:  # torch's own message advises loading it unsafely
        raise SlideError(f"It is damaged, or holds objects that are not safe to load. {remedy}") from error
    if isinstance(tensor, np.ndarray) and tensor.dtype.kind == "f":  # as TRIDENT saves it
        return Bag(tensor)
    if not isinstance(tensor, torch.Tensor):
        raise SlideError(f"It holds a {type(tensor).__name__}. {remedy}")
    return Bag(tensor.detach().float().numpy())


def read_array(content: bytes) -> Bag:
    with _parsing_header:
        return Bag(np.load(io.BytesIO(content), allow_pickle=False))
