"""The embed step's first stages, run in this process."""

import shutil
from dataclasses import replace

import numpy as np
import openslide
import pytest
import tifffile

from raygleason.cluster.worker import Worker
from raygleason.features.embeddings import read_metadata
from raygleason.pipeline.embed import Reader, Tiler, slide_input, write_parquet
from raygleason.pipeline.embed_context import EmbedContext
from raygleason.pipeline.inputs import Slides
from raygleason.runs.folder import RunFolder
from raygleason.runs.manifest import Manifest, SlideRecord
from raygleason.slides.batches import PatchBatch
from raygleason.slides.discovery import find_slides
from raygleason.slides.probe import probe
from tests.slides.files import sampled_config, tissue, write_aperio, write_dicom_series


def read(path, **settings):
    [file], config = find_slides(path), sampled_config(**settings, colour={"normalise": False})
    found = probe((file, None), config)
    record = SlideRecord(file.slide_id, format=found.format, mpp=found.mpp, fingerprints=(found.fingerprint,))
    source = slide_input(Slides(Manifest.of([]), {file.slide_id: file}), record, config)
    context = EmbedContext({file.slide_id: source}, RunFolder.at(path.parent / "run"), config)
    [tiled] = Tiler(context, Worker(threads=1))(PatchBatch(file.slide_id))
    [batch] = Reader(context, Worker(threads=1))(PatchBatch.from_arrow(tiled.to_arrow()))
    return batch, context, source


@pytest.mark.parametrize("top_fraction", [0.5, 1.0])
def test_a_renamed_slide_gives_the_same_patches(tmp_path, top_fraction):
    path = write_aperio(tmp_path / "a.svs")
    settings = {"tiling": {"size": 64}, "selection": {"max_patches": 9, "min_patches": 9, "top_fraction": top_fraction}}
    first, renamed = (read(each, **settings)[0] for each in (path, shutil.copy(path, tmp_path / "b.svs")))
    assert len(first.positions) == 9 < first.tissue_patches
    assert np.array_equal(first.positions, renamed.positions)


def test_the_chosen_scene_is_read_and_has_a_key_of_its_own(tmp_path):
    scenes = [tissue(256, 256), tissue(256, 256)[::-1]]
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        for scene in scenes:
            tiff.write(scene, metadata={"PhysicalSizeX": 0.5})
    batches, _, sources = zip(*(read(tmp_path / "a.ome.tif", slides={"scene": n}) for n in (0, 1)), strict=True)
    assert np.array_equal([batch.pixels[0] for batch in batches], scenes)
    assert sources[0].name != sources[1].name


def test_the_scanned_areas_origin_is_kept_with_the_embeddings(tmp_path, monkeypatch):
    class Bounded(openslide.OpenSlide):
        @property
        def properties(self):
            return {**super().properties, "openslide.bounds-x": "300", "openslide.bounds-y": "70"}

    monkeypatch.setattr(openslide, "OpenSlide", Bounded)
    write_dicom_series(tmp_path / "a", tissue(256, 256))
    batch, context, source = read(tmp_path / "a")
    write_parquet(context, "encoder", replace(batch, changes=(), embeddings=np.ones((1, 4), np.float32)))
    assert read_metadata(context.folder.embeddings(source.name))["bounds_origin"] == [300, 70]
