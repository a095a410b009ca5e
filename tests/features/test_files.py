import gc
import io
import os
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
import torch

import raygleason
from raygleason.features.files import find_features
from raygleason.features.summary import FeatureSummary, Sampling, common_encoder, summarise_files
from raygleason.messages.errors import InputError

FEATURES = np.random.default_rng(0).normal(size=(30, 8)).astype(np.float16)
COORDS = np.arange(60).reshape(30, 2) * 256


def hdf5(path, attributes=None, **datasets):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(datasets)
        for place, values in (attributes or {}).items():
            file[place].attrs.update(values)


def test_every_tools_file_gives_the_same_features(tmp_path):
    trident = {"features": {"encoder": "uni_v1"}, "coords": {"patch_size_level0": 512}}
    hdf5(tmp_path / "trident.h5", trident, features=FEATURES, coords=COORDS)
    hdf5(tmp_path / "patches/trident_patches.h5", coords=COORDS)
    hdf5(tmp_path / "stamp.h5", {"/": {"extractor": "uni", "tile_size_um": 256}}, feats=FEATURES, coords=COORDS / 2)
    hdf5(tmp_path / "h5_files/clam.h5", features=FEATURES, coords=COORDS)
    (tmp_path / "pt_files").mkdir()
    torch.save(torch.tensor(FEATURES), tmp_path / "pt_files/clam.pt")
    torch.save(torch.tensor(FEATURES)[None], tmp_path / "tensor.1.pt")
    np.save(tmp_path / "array.npy", FEATURES)

    read = {file.slide_id: file.read() for file in find_features(tmp_path)}
    assert {name: (bag.encoder, bag.size, bag.unit, bag.xy is not None) for name, (bag, _) in read.items()} == {
        "array": (None, None, "px", False),
        "clam": (None, None, "px", True),
        "stamp": ("uni", 256, "µm", True),
        "tensor.1": (None, None, "px", False),
        "trident": ("uni_v1", 512, "px", True),
    }
    assert all((bag.features == FEATURES).all() for bag, _ in read.values())
    assert len({fingerprint for _, fingerprint in read.values()}) == 1


def test_a_sample_is_seeded_and_keeps_rows_with_their_coordinates(tmp_path):
    hdf5(tmp_path / "a.h5", features=FEATURES, coords=COORDS)
    [file] = find_features(tmp_path)
    first, again, other = (file.read(10, seed)[0] for seed in (0, 0, 1))
    assert len(first) == 10 and (first.xy == again.xy).all() and (first.xy != other.xy).any()
    assert (first.features == FEATURES[first.xy[:, 0] // 512]).all()


def test_bad_files_are_named_and_no_pickle_runs(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    torch.save(Trap(), tmp_path / "trap.pt")
    torch.save(np.array([Trap()]), tmp_path / "boxed.pt")
    np.save(tmp_path / "objects.npy", np.array([Trap()]))
    torch.save({"features": torch.zeros(2, 2)}, tmp_path / "dict.pt")
    np.save(tmp_path / "nan.npy", np.full((3, 8), np.nan))
    np.save(tmp_path / "flat.npy", np.zeros(8))
    hdf5(tmp_path / "coords.h5", coords=COORDS)
    hdf5(tmp_path / "uneven.h5", features=FEATURES, coords=COORDS[:3])
    (tmp_path / "cut.h5").write_bytes(b"\x89HDF")
    np.save(tmp_path / "good.npy", FEATURES)

    found = summarise_files(Sampling(1000, 0, 9), find_features(tmp_path))
    summaries = [each.slide_id for each in found if isinstance(each, FeatureSummary)]
    faults = {each.slide_id: each.reason for each in found if each.slide_id not in summaries}
    causes = {"trap": "not safe", "objects": "cannot be read", "dict": "a dict", "nan": "NaN", "flat": "shape"}
    causes |= {"coords": "neither", "uneven": "3 coordinates", "cut": "cannot be read", "boxed": "not safe"}
    assert list(summaries) == ["good"] and not (tmp_path / "sprung").exists()
    assert {name: causes[name] in reason for name, reason in faults.items()} == dict.fromkeys(causes, True)


def test_a_mixture_of_widths_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", FEATURES)
    np.save(tmp_path / "b.npy", FEATURES[:, :4])
    with pytest.raises(InputError, match=r"8 in 1, such as a; 4 in 1, such as b"):
        common_encoder(summarise_files(Sampling(1000, 0, 2), find_features(tmp_path)))


@pytest.mark.parametrize("numpy_module", [b"numpy._core", b"numpy.core"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_tridents_pt_holds_a_numpy_array(tmp_path, dtype, numpy_module):
    torch.save(FEATURES.astype(dtype), saved := io.BytesIO())
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(tmp_path / "a.pt", "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"numpy._core", numpy_module))
    [file] = find_features(tmp_path)
    assert (file.read()[0].features == FEATURES).all()
    assert np.ndarray not in torch.serialization.get_safe_globals()


@pytest.mark.parametrize(
    ("wanted", "others"),
    [
        ("20x/features_uni/a.h5", ["20x/patches/a_patches.h5", "20x/slide_features_x/a.h5", "20x/features_uni/a.pt"]),
        ("20x/features_uni/a.pt", ["20x/patches/a_patches.h5", "20x/slide_features_x/a.h5"]),
        ("features/h5_files/a.h5", ["features/pt_files/a.pt", "patches/a.h5"]),
        ("pt_files/a.pt", ["results/patches/a.h5"]),
        ("patches/a.h5", []),
    ],
)
def test_a_tools_whole_folder_gives_its_patch_features(tmp_path, wanted, others):
    for name in (wanted, *others):
        hdf5(tmp_path / name)
    assert [file.location.path for file in find_features(tmp_path)] == [str(tmp_path / wanted)]


def test_two_encoders_folders_are_named(tmp_path):
    for name in ("features_uni/a.h5", "features_conch/a.h5"):
        hdf5(tmp_path / name)
    with pytest.raises(InputError, match=r"features_conch.*features_uni.*Give one"):
        find_features(tmp_path)


@pytest.mark.parametrize(
    ("coords", "cause"),
    [
        (COORDS.T, "(2, 30)"),
        (COORDS.ravel(), "(30, 2) is needed"),
        (COORDS.reshape(15, 4), "(15, 4)"),
        (COORDS.astype("S8"), "as numbers"),
        (np.where(COORDS, COORDS, np.nan), "NaN"),
    ],
)
def test_bad_coordinates_fail_their_slide_alone(tmp_path, coords, cause):
    hdf5(tmp_path / "bad.h5", features=FEATURES, coords=coords)
    hdf5(tmp_path / "good.h5", features=FEATURES[None], coords=COORDS[None])
    slides = raygleason.check(tmp_path).slides.set_index("slide_id")
    assert slides["status"].to_dict() == {"bad": "failed", "good": "ok"} and cause in slides["reason"]["bad"]


def test_arrays_are_read_from_many_threads_at_once(tmp_path):
    np.save(tmp_path / "a.npy", FEATURES)
    [file], thresholds = find_features(tmp_path), gc.get_threshold()
    # Threads then take turns in the middle of parsing a header.
    gc.callbacks.append(lambda *_: time.sleep(1e-5))
    gc.set_threshold(7, 10**6, 10**6)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert set(pool.map(lambda _: len(file.read()[0]), range(3000))) == {len(FEATURES)}
    finally:
        gc.callbacks.pop()
        gc.set_threshold(*thresholds)
