"""Each recipe against its makers' documented code, on a tiny model with generated weights."""

import json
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
from PIL import Image
from timm.layers import SwiGLUPacked
from timm.models import VisionTransformer
from torchvision import transforms

from raygleason.config.encoder_recipes import RECIPES, recipe_for, recipe_named
from raygleason.config.formats import with_format_1_defaults
from raygleason.config.schema import EncoderSettings
from raygleason.encoders.backbone import load_backbone
from raygleason.encoders.identity import EncoderId
from raygleason.encoders.inference import Encoder, mixed_precision
from raygleason.encoders.timm_models import with_classes
from raygleason.encoders.weights import fetch_weights
from raygleason.messages.errors import InputError

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
HALF = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
OPTIMUS = (0.707223, 0.578729, 0.703617), (0.211883, 0.230117, 0.177517)
HIBOU = (0.7068, 0.5755, 0.7220), (0.1950, 0.2316, 0.1816)
LUNIT = (0.70322989, 0.53606487, 0.66096631), (0.21716536, 0.26081574, 0.20723464)
LINEAR, CUBIC = transforms.InterpolationMode.BILINEAR, transforms.InterpolationMode.BICUBIC
TINY = {"embed_dim": 24, "depth": 1, "num_heads": 2}
TINY_HF = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2}
SWIGLU = {"mlp_layer": SwiGLUPacked, "act_layer": torch.nn.SiLU, "init_values": 1e-5}
REGISTERS = {"reg_tokens": 4, "no_embed_class": True}
PATCHES = np.random.default_rng(0).integers(0, 256, (2, 256, 256, 3), np.uint8)


def randomised(network):
    """Fresh registers, layer scales and norms are near 0 or 1, and would hide their own absence."""
    torch.manual_seed(0)
    for parameter in network.requires_grad_(False).parameters():
        parameter.normal_(std=0.02 if parameter.ndim == 4 else 0.4)
    return network.eval()


def vit(patch, **arguments):
    return randomised(VisionTransformer(**TINY | {"patch_size": patch, "num_classes": 0} | arguments))


def hf(kind, **arguments):
    return randomised(
        transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **TINY_HF | arguments))
    )


def prepared(statistics, resize=224, interpolation=LINEAR, crop=224):
    steps = transforms.Resize(resize, interpolation), transforms.CenterCrop(crop), transforms.ToTensor()
    transform = transforms.Compose([*steps, transforms.Normalize(*statistics)])
    return torch.stack([transform(Image.fromarray(patch)) for patch in PATCHES])


def with_mean(tokens, first_patch):
    return torch.cat([tokens[:, 0], tokens[:, first_patch:].mean(1)], dim=-1)


def embedded(**settings):
    settings = {key: str(value) if isinstance(value, Path) else value for key, value in settings.items()}
    return Encoder(fetch_weights(EncoderSettings(precision="fp32", **settings)))(PATCHES)


def assert_equal(ours, theirs):
    """Pillow and torch round a few resized pixels differently."""
    np.testing.assert_allclose(ours, theirs.detach(), atol=2e-3)


def timm_folder(folder, network, architecture, data=None, **arguments):
    folder.mkdir(exist_ok=True)
    safetensors.torch.save_file(network.state_dict(), folder / "model.safetensors")
    data = {"mean": HALF[0], "std": HALF[1], "input_size": [3, 224, 224]} if data is None else data
    config = {"architecture": architecture, "num_classes": 0, "model_args": TINY | arguments, "pretrained_cfg": data}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def hf_folder(folder, network, processor=None, **changes):
    network.save_pretrained(folder)
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))
    if processor:
        processor.save_pretrained(folder)
    return folder


def hibou():
    return hf("dinov2_with_registers", patch_size=14, use_swiglu_ffn=True, num_register_tokens=4)


def virchow(**arguments):
    return vit(14, mlp_ratio=5.3375, global_pool="", **SWIGLU | arguments)


# For each name, the makers' network and the makers' way to embed with it.
MAKERS = {
    "uni": (lambda: vit(16, init_values=1e-5), lambda model: model(prepared(IMAGENET))),
    "uni2-h": (
        lambda: vit(14, mlp_ratio=2.66667 * 2, reg_tokens=8, no_embed_class=True, **SWIGLU),
        lambda model: model(prepared(IMAGENET)),
    ),
    "virchow": (virchow, lambda model: with_mean(model(prepared(IMAGENET, 224, CUBIC)), 1)),
    "virchow2": (lambda: virchow(reg_tokens=4), lambda model: with_mean(model(prepared(IMAGENET, 224, CUBIC)), 5)),
    "h-optimus-0": (lambda: vit(14, mlp_ratio=5.33334, **SWIGLU, **REGISTERS), lambda model: model(prepared(OPTIMUS))),
    "prov-gigapath": (
        lambda: vit(16, mlp_ratio=5.33334, **SWIGLU),
        lambda model: model(prepared(IMAGENET, 256, CUBIC)),
    ),
    "phikon": (
        lambda: hf("vit", layer_norm_eps=1e-6),
        lambda model: model(prepared(IMAGENET)).last_hidden_state[:, 0],
    ),
    "phikon-v2": (lambda: hf("dinov2", patch_size=16), lambda model: model(prepared(IMAGENET)).last_hidden_state[:, 0]),
    "midnight": (
        lambda: hf("dinov2", patch_size=14, image_size=518, use_swiglu_ffn=True),
        lambda model: with_mean(model(prepared(HALF)).last_hidden_state, 1),
    ),
    "hibou-b": (hibou, lambda model: model(prepared(HIBOU, 224, CUBIC)).pooler_output),
    "hibou-l": (hibou, lambda model: model(prepared(HIBOU, 224, CUBIC)).pooler_output),
    "lunit-vits16": (lambda: vit(16), lambda model: model(prepared(LUNIT, 224, CUBIC))),
    "lunit-vits8": (lambda: vit(8), lambda model: model(prepared(LUNIT, 224, CUBIC))),
    "kaiko-vits16": (lambda: vit(16), lambda model: model(prepared(HALF))),
    "kaiko-vits8": (lambda: vit(8), lambda model: model(prepared(HALF))),
    "kaiko-vitb16": (lambda: vit(16), lambda model: model(prepared(HALF))),
    "kaiko-vitb8": (lambda: vit(8), lambda model: model(prepared(HALF))),
    "kaiko-vitl14": (
        lambda: vit(14, img_size=518, dynamic_img_size=True, init_values=1e-5, **REGISTERS),
        lambda model: model(prepared(HALF)),
    ),
}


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


def test_real_dinov2_equals_transformers_own_output():
    name = "facebook/dinov2-small"
    weights = fetch_weights(EncoderSettings(name=name, precision="fp32"))
    folder = Path(huggingface_hub.try_to_load_from_cache(name, "config.json")).parent
    images = transformers.BitImageProcessor.from_pretrained(folder)(list(PATCHES), return_tensors="pt")
    with torch.no_grad():
        expected = transformers.AutoModel.from_pretrained(folder)(**images).pooler_output
    np.testing.assert_allclose(Encoder(weights)(PATCHES), expected, atol=1e-4)


def test_swin_is_pooled(tmp_path):
    config = transformers.SwinConfig(embed_dim=8, depths=[1, 1], num_heads=[1, 2])
    network, processor = randomised(transformers.SwinForImageClassification(config)), transformers.ViTImageProcessor()
    folder, output = hf_folder(tmp_path, network, processor), network.swin(prepared(HALF))
    assert_equal(embedded(name=folder), output.pooler_output)
    assert_equal(embedded(name=folder, pooling="mean"), output.last_hidden_state.mean(1))
    with pytest.raises(InputError, match="no class token"):
        embedded(name=folder, pooling="token")


def test_clip_is_normalised_and_projected(tmp_path):
    tower = TINY_HF | {"intermediate_size": 16}
    config = transformers.CLIPConfig(text_config=tower | {"vocab_size": 8}, vision_config=tower, projection_dim=10)
    network, processor = randomised(transformers.CLIPModel(config)), transformers.CLIPImageProcessor()
    images = processor(list(PATCHES), return_tensors="pt")
    expected = network.get_image_features(**images).pooler_output
    assert_equal(embedded(name=hf_folder(tmp_path / "both", network, processor)), expected)
    vision = randomised(transformers.CLIPVisionModelWithProjection(config.vision_config))
    assert_equal(embedded(name=hf_folder(tmp_path / "vision", vision, processor)), vision(**images).image_embeds)


def test_a_masked_autoencoder_masks_nothing(tmp_path):
    decoder = {"decoder_hidden_size": 16, "decoder_num_hidden_layers": 1, "decoder_intermediate_size": 8}
    network = randomised(transformers.ViTMAEForPreTraining(transformers.ViTMAEConfig(**TINY_HF, **decoder)))
    folder = hf_folder(tmp_path, network, transformers.ViTImageProcessor())
    network.config.mask_ratio = 0.0
    assert_equal(embedded(name=folder), network.vit(prepared(HALF)).last_hidden_state[:, 0])
    np.testing.assert_array_equal(embedded(name=folder), embedded(name=folder))


def test_a_convolutional_model_gets_its_processors_crop(tmp_path):
    network = randomised(transformers.ResNetModel(transformers.ResNetConfig(depths=[1], hidden_sizes=[8])))
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 224}, crop_pct=0.875)
    expected = network(**processor(list(PATCHES), return_tensors="pt")).pooler_output.flatten(1)
    assert_equal(embedded(name=hf_folder(tmp_path, network, processor)), expected)


def test_any_other_model_takes_its_recipe_from_the_settings(tmp_path):
    network = vit(32, img_size=128, reg_tokens=2)
    torch.save(network.state_dict(), tmp_path / "own.pth")
    model = {"name": "vit_small_patch32_224", "weights": tmp_path / "own.pth", "options": TINY | {"reg_tokens": 2}}
    with pytest.raises(InputError, match=r"Set encoder\.mean, encoder\.std, encoder\.size"):
        embedded(**model)
    tokens = network.forward_features(prepared(HIBOU, 128, CUBIC, 128))
    pooled = {"token": tokens[:, 0], "mean": tokens[:, 3:].mean(1), "token+mean": with_mean(tokens, 3)}
    for pooling, expected in pooled.items():
        assert_equal(embedded(**model, mean=HIBOU[0], std=HIBOU[1], size=128, pooling=pooling), expected)


def test_a_transformers_model_with_no_preprocessor_takes_the_settings(tmp_path):
    network = hf("vit")
    with pytest.raises(InputError, match=r"Set encoder\.mean"):
        embedded(name=hf_folder(tmp_path, network))
    expected = network(prepared(HIBOU, 128, crop=128), interpolate_pos_encoding=True).last_hidden_state[:, 0]
    assert_equal(embedded(name=tmp_path, mean=HIBOU[0], std=HIBOU[1], size=128), expected)


def test_a_timm_name_with_a_tag_loads_from_a_file_with_its_head(tmp_path):
    name, shape = "swin_tiny_patch4_window7_224.ms_in1k", {"embed_dim": 6}
    network = randomised(timm.create_model(name, **shape))
    torch.save(network.state_dict(), tmp_path / "swin.pth")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    maps = network.forward_features(torch.stack([transform(Image.fromarray(patch)) for patch in PATCHES]))
    for pooling in (None, "mean"):
        assert_equal(
            embedded(name=name, weights=tmp_path / "swin.pth", options=shape, pooling=pooling), maps.mean((1, 2))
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


def test_a_tuned_pathology_model_loads_back(tmp_path):
    weights = fetch_weights(EncoderSettings(name=str(hf_folder(tmp_path / "hibou-b", hibou()))))
    backbone = load_backbone(weights)
    backbone(torch.tensor(PATCHES)).square().mean().backward()
    torch.optim.SGD(backbone.parameters(), 0.1).step()
    tuned = weights.with_tuning(safetensors.torch.save({k: v.contiguous() for k, v in backbone.state_dict().items()}))
    assert_equal(Encoder(tuned)(PATCHES), backbone(torch.tensor(PATCHES)))
    assert np.abs(Encoder(tuned)(PATCHES) - Encoder(weights)(PATCHES)).max() > 0.01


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
