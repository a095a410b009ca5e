"""Each recipe against its makers' documented code, on a tiny model with generated weights."""

import re
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import transformers
from timm.models import VisionTransformer

from raygleason.config.encoder_recipes import RECIPES, recipe_named
from raygleason.config.schema import EncoderSettings
from raygleason.encoders.backbone import load_backbone
from raygleason.encoders.inference import Encoder, mixed_precision
from raygleason.encoders.timm_models import with_classes
from raygleason.encoders.weights import fetch_weights
from raygleason.messages.errors import InputError
from tests.encoders.networks import (
    CUBIC,
    HIBOU,
    MAKERS,
    PATCHES,
    SWIGLU,
    TINY,
    TINY_HF,
    assert_equal,
    embedded,
    hf_folder,
    hibou,
    prepared,
    timm_folder,
    virchow,
    vit,
)


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.name)
def test_a_recipe_equals_its_makers_code_from_a_file_a_folder_and_the_hub(recipe, tmp_path, monkeypatch):
    build, embed = MAKERS[recipe.name]
    network, folder = build(), tmp_path / "0a1b2c"
    if isinstance(network, VisionTransformer):
        options = TINY
        timm_folder(folder, network, recipe.architecture)
    else:
        options = TINY_HF
        hf_folder(folder, network)
    asked = set()
    monkeypatch.setattr(
        huggingface_hub, "try_to_load_from_cache", lambda source, name, **_: asked.add(source) or str(folder / name)
    )
    bare = {"name": recipe.name.upper(), "weights": str(folder / "model.safetensors"), "options": options}
    sources = bare, {"name": recipe.name, "weights": str(folder)}, {"name": recipe.repository}
    weights = [fetch_weights(EncoderSettings(**source)) for source in sources]
    assert weights[0].id.content == weights[1].id.content == weights[2].id.content and asked == {recipe.repository}
    assert_equal(Encoder(weights[2])(PATCHES), embed(network))


@pytest.mark.parametrize(
    ("name", "millions"),
    [("uni", 303), ("uni2-h", 681), ("virchow", 631), ("h-optimus-0", 1135), ("prov-gigapath", 1135), ("hibou-b", 86)],
)
def test_the_full_networks_have_their_published_sizes(name, millions):
    recipe = recipe_named(name)
    with torch.device("meta"):
        arguments = with_classes(recipe.timm) | {"img_size": 224, "num_classes": 0, "weight_init": "skip"}
        network = timm.create_model(recipe.architecture, **arguments)
    assert round(sum(parameter.numel() for parameter in network.parameters()) / 1e6) == millions


def test_hibou_loads_from_a_checkpoint_in_dinov2s_own_layout(tmp_path):
    network = vit(14, mlp_ratio=5.33334, reg_tokens=4, **SWIGLU)
    network.pos_embed[:, 1:5] = 0  # DINOv2 gives the class token a position, and the registers none
    renamed = {"fc1": "w12", "fc2": "w3", "reg_token": "register_tokens"}
    state = {
        re.sub("|".join(renamed), lambda m: renamed[m[0]], key): each for key, each in network.state_dict().items()
    }
    state |= {"pos_embed": network.pos_embed[:, [0, *range(5, 261)]], "mask_token": torch.zeros(1, 24)}
    teacher = {f"backbone.{key}": each for key, each in state.items()} | {"dino_head.mlp.0.weight": torch.zeros(2, 24)}
    for content in (state, {"teacher": teacher}):
        torch.save(content, tmp_path / "hibou-b.pth")
        ours = embedded(name="hibou-b", weights=tmp_path / "hibou-b.pth", options=TINY)
        assert_equal(ours, network(prepared(HIBOU, 224, CUBIC)))


def test_hibou_keeps_its_registers_and_its_own_code_is_not_run(tmp_path):
    network, code = hibou(), {"model_type": "dinov2", "auto_map": {"AutoModel": "own.Dinov2ModelWithRegisters"}}
    folder = hf_folder(tmp_path / "hibou-b", network, transformers.BitImageProcessor(), **code)
    (folder / "own.py").write_text("raise SystemExit")
    assert_equal(embedded(name=folder), network(prepared(HIBOU, 224, CUBIC)).pooler_output)
    folder = folder.rename(tmp_path / "renamed")
    with pytest.raises(InputError, match=r"Set encoder\.pooling"):
        embedded(name=folder)
    with pytest.raises(InputError, match=r"unused, such as embeddings\.register_tokens"):
        embedded(name=folder, pooling="token")
    with pytest.raises(InputError, match="own code is never run"):
        embedded(name=hf_folder(folder, network, **code | {"model_type": "own"}))


def test_a_tuned_pathology_model_loads_back(tmp_path):
    weights = fetch_weights(EncoderSettings(name=str(hf_folder(tmp_path / "hibou-b", hibou()))))
    backbone = load_backbone(weights)
    backbone(torch.tensor(PATCHES)).square().mean().backward()
    torch.optim.SGD(backbone.parameters(), 0.1).step()
    tuned = weights.with_tuning(safetensors.torch.save({k: v.contiguous() for k, v in backbone.state_dict().items()}))
    assert_equal(Encoder(tuned)(PATCHES), backbone(torch.tensor(PATCHES)))
    assert np.abs(Encoder(tuned)(PATCHES) - Encoder(weights)(PATCHES)).max() > 0.01


def test_a_recipes_precision_holds_on_a_gpu_alone():
    def mixed(device, **settings):
        return mixed_precision(EncoderSettings(**settings), torch.device(device))

    assert mixed("cuda", name="virchow") == torch.float16
    assert not (
        mixed("cpu", name="virchow") or mixed("cuda", name="phikon") or mixed("cuda", name="uni", precision="fp32")
    )


@pytest.mark.gpu
def test_a_recipe_on_a_gpu_agrees_with_its_makers_code(tmp_path):
    network = virchow()
    weights = fetch_weights(
        EncoderSettings(name=str(timm_folder(tmp_path / "virchow", network, "vit_huge_patch14_224")))
    )
    np.testing.assert_allclose(Encoder(weights, "cuda")(PATCHES), MAKERS["virchow"][1](network), atol=0.03)


def test_the_recipes_need_no_torch_and_the_docs_list_each():
    code = "import sys, raygleason.config.encoder_recipes; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
    rows = (Path(__file__).parents[2] / "docs/encoders.md").read_text().splitlines()
    for recipe in RECIPES:
        cells = (
            f"`{recipe.name}`",
            f"| {recipe.patch} |",
            recipe.licence,
            "| yes |" if recipe.pretrained_on_tcga else "| no |",
        )
        assert any(all(cell in row for cell in cells) for row in rows), recipe.name
