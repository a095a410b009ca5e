import os
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch

import raygleason
from benchmarks.calibrate_int8 import calibrate
from benchmarks.embedding import cosine
from raygleason.config.loading import load_config
from raygleason.config.schema import Colour, EncoderSettings
from raygleason.encoders.inference import Encoder
from raygleason.encoders.int8 import CALIBRATION
from raygleason.encoders.weights import fetch_weights
from raygleason.slides.reinhard import reinhard
from tests.cohorts import FAST, QUICK
from tests.slides.files import tissue

INT8 = {"encoder.precision": "int8"}


@pytest.fixture(scope="module")
def patches():
    return np.stack([reinhard(tissue()[y : y + 128, 40:168].copy(), Colour()) for y in range(0, 600, 100)])


def embedded(patches, **settings):
    return Encoder(fetch_weights(EncoderSettings(**settings)), "cuda" if settings["precision"] == "int8" else "cpu")(
        patches
    )


@pytest.mark.parametrize(("layer", "lowest"), [(3, 0.999), (4, 0.99)])
def test_it_is_near_fp32_and_a_patch_does_not_depend_on_the_others(layer, lowest, patches):
    ours = embedded(patches, layer=layer, precision="int8")  # on the CPU, whatever it is offered
    assert cosine(ours, embedded(patches, layer=layer, precision="fp32")).min() > lowest
    np.testing.assert_allclose(embedded(patches[3:4], layer=layer, precision="int8")[0], ours[3], rtol=1e-5)


def test_a_cpu_with_only_avx2_does_not_overflow(patches, tmp_path):
    np.save(tmp_path / "patches.npy", patches)
    code = "import sys, numpy; from tests.encoders.test_int8 import embedded\n"
    code += "numpy.save(sys.argv[1], embedded(numpy.load(sys.argv[1]), precision='int8'))"
    limits = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
    subprocess.run([sys.executable, "-c", code, tmp_path / "patches.npy"], env=os.environ | limits, check=True)
    assert cosine(np.load(tmp_path / "patches.npy"), embedded(patches, precision="int8")).min() > 0.9995


@pytest.mark.slow
def test_the_calibration_is_what_its_script_makes():
    saved, made = safetensors.torch.load(CALIBRATION.read_bytes()), calibrate()
    assert saved.keys() == made.keys()
    assert all(made[key].item() == pytest.approx(saved[key].item(), rel=0.05) for key in saved if key.endswith("range"))


def test_precision_belongs_to_the_models_recipe(cohort, finished, tmp_path, folds_in_process):
    trained = raygleason.run(*cohort, tmp_path / "run", overrides=QUICK | FAST | INT8)
    raygleason.predict(min(cohort[0].iterdir()), trained.model, tmp_path / "new")
    assert load_config(tmp_path / "new/config.yaml").encoder.precision == "int8"
    for features, model in ((finished.out, trained.model), (trained.out, finished.model)):
        with pytest.raises(raygleason.InputError, match="layer3-int8"):
            raygleason.predict(features, model, tmp_path / "mixed")
    for other in ({"encoder.name": "resnet18"}, {"finetune.epochs": 1}):
        with pytest.raises(raygleason.InputError, match="is calibrated for"):
            load_config(None, INT8 | other)
