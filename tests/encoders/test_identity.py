"""Which model a name, a file or a saved config means, and what is refused."""

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from torchvision import transforms

from raygleason.config.encoder_recipes import recipe_for, recipe_named
from raygleason.config.formats import with_format_1_defaults
from raygleason.config.schema import EncoderSettings
from raygleason.encoders.identity import EncoderId
from raygleason.encoders.inference import Encoder
from raygleason.encoders.weights import fetch_weights
from raygleason.messages.errors import InputError
from tests.encoders.networks import (
    CUBIC,
    HALF,
    MAKERS,
    PATCHES,
    TINY,
    assert_equal,
    embedded,
    hf,
    hf_folder,
    hibou,
    prepared,
    timm_folder,
    virchow,
    vit,
)


@pytest.mark.parametrize(
    ("network", "settings", "message"),
    [
        (lambda: virchow(reg_tokens=4), {"name": "virchow"}, "reg_token|shape"),
        (virchow, {"name": "virchow2"}, "reg_token|shape"),
        (lambda: vit(8), {"name": "kaiko-vits16"}, "tokens of 8 px"),
        (lambda: vit(16), {"name": "uni"}, r"Missing.*ls1\.gamma"),
        (lambda: vit(16, init_values=1), {"name": "vit_large_patch16_224"}, "encoder.name=uni"),
        (lambda: vit(16, init_values=1), {"name": "resnet34"}, "such as uni"),
        (MAKERS["h-optimus-0"][0], {"name": "vit_giant_patch14_reg4_dinov2.lvd142m"}, "encoder.name=h-optimus-0"),
        (lambda: vit(32, init_values=1), {"name": "vit_small_patch32_224.augreg_in21k_ft_in1k"}, r"Unexpected.*ls1"),
    ],
)
def test_a_file_under_a_wrong_name_is_refused_on_the_driver(network, settings, message, tmp_path):
    torch.save(network().state_dict(), tmp_path / "weights.bin")
    with pytest.raises(InputError, match=message):
        fetch_weights(EncoderSettings(weights=str(tmp_path / "weights.bin"), options=TINY, **settings))


def test_a_folder_is_known_by_its_name_or_else_refused(tmp_path, monkeypatch):
    network = virchow(reg_tokens=4)
    folder = timm_folder(tmp_path / "Virchow2", network, "vit_huge_patch14_224", global_pool="", reg_tokens=4)
    monkeypatch.chdir(tmp_path.parent)
    assert_equal(embedded(name=f"{tmp_path.name}/Virchow2"), MAKERS["virchow2"][1](network))
    with pytest.raises(InputError, match="built like virchow and virchow2"):
        embedded(weights=folder)
    folder = folder.rename(tmp_path / "model")
    with pytest.raises(InputError, match="built like virchow and virchow2"):
        embedded(name=folder)
    other = {"mean": HALF[0], "std": HALF[1], "options": {"mlp_layer": "SwiGLUPacked", "mlp_ratio": 5.3375}}
    other["options"]["init_values"] = 1.0
    with pytest.raises(InputError, match="holds no resnet34"):
        embedded(weights=folder, **other)
    with pytest.raises(InputError, match=r"Set encoder\.pooling"):
        embedded(name=folder, **other)
    assert_equal(embedded(name=folder, pooling="token", **other), network(prepared(HALF, 224, CUBIC))[:, 0])
    with pytest.raises(InputError, match="built like phikon"):
        embedded(name=hf_folder(tmp_path / "other", hf("vit"), hidden_size=768))


def test_a_run_folder_with_a_models_name_is_not_taken_for_it(tmp_path, monkeypatch):
    cache = timm_folder(tmp_path / "0a1b2c", vit(16, init_values=1), "vit_large_patch16_224")
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda _, name, **__: str(cache / name))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "uni").mkdir()
    assert fetch_weights(EncoderSettings(name="uni")).id.settings.revision == "0a1b2c"


def test_a_file_that_holds_code_is_refused(tmp_path):
    torch.save(vit(16), tmp_path / "whole.pth")
    with pytest.raises(InputError, match="more than tensors"):
        embedded(name="uni", weights=tmp_path / "whole.pth")


def saved_in_format_1(name, **changes):
    settings = {"name": str(name), "weights": None, "revision": None, "options": {}, "precision": "fp32"} | changes
    return EncoderSettings(**with_format_1_defaults({"encoder": {"settings": settings}})["encoder"]["settings"])


def test_released_models_keep_their_wrong_recipes_under_their_old_keys(tmp_path):
    images = transforms.functional.normalize(torch.tensor(PATCHES).permute(0, 3, 1, 2) / 255, *HALF)
    images = torch.nn.functional.interpolate(images, 224, mode="bicubic", antialias=True)
    gelu, options = virchow(act_layer=torch.nn.GELU), {"mlp_layer": "SwiGLUPacked"}
    shape = {"global_pool": "", "mlp_ratio": 5.3375, "init_values": 1e-5}
    timm_folder(tmp_path / "virchow", gelu, "vit_huge_patch14_224", **shape)
    hf_folder(tmp_path / "hibou-b", hibou(), transformers.ViTImageProcessor(), model_type="dinov2")
    no_registers = transformers.Dinov2Model.from_pretrained(tmp_path / "hibou-b")
    for name, changes, expected in (
        ("virchow", {"options": options}, gelu(images)[:, 0]),
        ("hibou-b", {}, no_registers(images).last_hidden_state[:, 0].detach()),
    ):
        old = fetch_weights(saved_in_format_1(tmp_path / name, **changes))
        np.testing.assert_allclose(Encoder(old)(PATCHES), expected, atol=1e-5)
        assert old.id.content == (name, old.id.sha256, list(changes.get("options", {}).items()), "fp32")
        assert fetch_weights(EncoderSettings(name=str(tmp_path / name))).id.label == f"{name}-recipe2"


def test_each_way_of_running_a_model_has_its_own_label_and_a_resnets_is_unchanged():
    def label(settings):
        return EncoderId(settings=settings, sha256="0").label

    ways = [{}, {"pooling": "mean"}, {"pooling": "token+mean"}, {"size": 448}, {"mean": HALF[0]}, {"std": HALF[1]}]
    labels = [label(EncoderSettings(name="owkin/phikon", **way)) for way in ways]
    labels.append(label(saved_in_format_1("owkin/phikon", revision="0a1b2c")))
    assert len(set(labels)) == 7 and {recipe_named(each).title for each in labels} == {"Phikon"}
    assert (label(EncoderSettings()), label(EncoderSettings(layer=4))) == ("resnet34-layer3", "resnet34")
    assert label(saved_in_format_1("resnet34", weights="/resnet.pth")) == "resnet34" != label(EncoderSettings(size=64))


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("hf-hub:MahmoodLab/uni", "UNI"),
        ("s3://models/H_optimus_0", "H-optimus-0"),
        ("/cache/models--owkin--phikon-v2/snapshots/0a1b2c", "Phikon-v2"),
        ("someone/uni", None),
        ("resnet34", None),
    ],
)
def test_a_model_is_known_by_its_repository_or_folder(name, title):
    assert getattr(recipe_for(EncoderSettings(name=name)), "title", None) == title


def test_other_tools_names_are_known_and_say_what_saw_tcga():
    saw = ["phikon", "phikon_v2", "midnight12k", "kaiko-vitb8", "lunit-vits8", "phikon-recipe2-tuned-0a1b2c3d"]
    not_seen = ["uni_v1", "uni_v2", "hoptimus0", "gigapath", "virchow2-cls", "hibou_l"]
    assert [recipe_named(name).pretrained_on_tcga for name in saw + not_seen] == [True] * 6 + [False] * 6
    assert not any(map(recipe_named, ["hoptimus1", "openmidnight", "gigapath-flash", "resnet50"]))
