"""The encoders that have a short name, and how their makers run them."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from raygleason.config.schema import EncoderSettings, Pooling, Rgb

# The backbones of the paper's table 2, each with torchvision's ImageNet weights.
BACKBONES = {
    "vgg19": "timm/vgg19.tv_in1k",
    "googlenet": "https://download.pytorch.org/models/googlenet-1378be20.pth",
    "resnet18": "timm/resnet18.tv_in1k",
    "resnet34": "timm/resnet34.tv_in1k",
    "resnet50": "timm/resnet50.tv_in1k",
    "densenet121": "timm/densenet121.tv_in1k",
}
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True, kw_only=True)
class EncoderRecipe:
    """A patch of `patch` px at `mpp` is resized to `resize`, and its central `size` px are embedded."""

    name: str
    title: str
    repository: str
    licence: str
    pretrained_on_tcga: bool
    aliases: tuple[str, ...] = ()  # as TRIDENT and STAMP spell it
    architecture: str | None = None  # timm's
    timm: dict[str, Any] = field(default_factory=dict)  # that architecture's arguments
    transformers: dict[str, Any] = field(default_factory=dict)  # the config, for weights in that library's layout
    mpp: float = 0.5
    patch: int = 224
    resize: int = 224
    size: int = 224
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"
    mean: Rgb = IMAGENET_MEAN
    std: Rgb = IMAGENET_STD
    pooling: Pooling = "token"
    gpu_precision: Literal["float32", "float16", "bfloat16"] = "float32"

    @property
    def defaults(self) -> dict[str, Any]:
        """The settings outside `encoder` that suit it. It was trained on patches as they are scanned."""
        as_scanned = {"colour.normalise": False, "robustness.smoothing": 0.0}
        return {"tiling.mpp": self.mpp, "tiling.size": self.patch} | as_scanned


def _timm(width: int, depth: int, heads: int, patch: int, **more: Any) -> dict[str, Any]:
    return {"embed_dim": width, "depth": depth, "num_heads": heads, "patch_size": patch} | more


def _swiglu(ratio: float) -> dict[str, Any]:
    return {"mlp_layer": "SwiGLUPacked", "act_layer": "SiLU", "mlp_ratio": ratio, "init_values": 1e-5}


def _transformers(kind: str, width: int, depth: int, heads: int, patch: int, **more: Any) -> dict[str, Any]:
    shape = {"hidden_size": width, "num_hidden_layers": depth, "num_attention_heads": heads, "patch_size": patch}
    return {"model_type": kind, "layer_norm_eps": 1e-6} | shape | more


_VIRCHOW = EncoderRecipe(
    name="virchow",
    title="Virchow",
    repository="paige-ai/Virchow",
    licence="Apache-2.0",
    pretrained_on_tcga=False,
    architecture="vit_huge_patch14_224",
    timm=_timm(1280, 32, 16, 14, **_swiglu(5.3375)),
    interpolation="bicubic",
    pooling="token+mean",
    gpu_precision="float16",
)
_HIBOU = {"mlp_ratio": 4, "use_swiglu_ffn": True, "num_register_tokens": 4}

RECIPES = (
    EncoderRecipe(
        name="uni",
        title="UNI",
        repository="MahmoodLab/UNI",
        licence="CC BY-NC-ND 4.0",
        pretrained_on_tcga=False,
        aliases=("uni_v1",),
        architecture="vit_large_patch16_224",
        timm=_timm(1024, 24, 16, 16, init_values=1e-5),
        patch=256,
        gpu_precision="float16",
    ),
    EncoderRecipe(
        name="uni2-h",
        title="UNI2-h",
        repository="MahmoodLab/UNI2-h",
        licence="CC BY-NC-ND 4.0",
        pretrained_on_tcga=False,
        aliases=("uni2", "uni_v2"),
        architecture="vit_giant_patch14_224",
        timm=_timm(1536, 24, 24, 14, reg_tokens=8, no_embed_class=True, **_swiglu(5.33334)),
        patch=256,
        gpu_precision="bfloat16",
    ),
    _VIRCHOW,
    replace(
        _VIRCHOW,
        name="virchow2",
        title="Virchow2",
        repository="paige-ai/Virchow2",
        licence="CC BY-NC-ND 4.0",
        timm=_VIRCHOW.timm | {"reg_tokens": 4},
    ),
    EncoderRecipe(
        name="h-optimus-0",
        title="H-optimus-0",
        repository="bioptimus/H-optimus-0",
        licence="Apache-2.0",
        pretrained_on_tcga=False,
        architecture="vit_giant_patch14_reg4_dinov2",
        timm=_timm(1536, 40, 24, 14, reg_tokens=4, no_embed_class=True, **_swiglu(5.33334)),
        mean=(0.707223, 0.578729, 0.703617),
        std=(0.211883, 0.230117, 0.177517),
        gpu_precision="float16",
    ),
    EncoderRecipe(
        name="prov-gigapath",
        title="Prov-GigaPath",
        repository="prov-gigapath/prov-gigapath",
        licence="Apache-2.0",
        pretrained_on_tcga=False,
        aliases=("gigapath",),
        architecture="vit_giant_patch14_dinov2",
        timm=_timm(1536, 40, 24, 16, **_swiglu(5.33334)),
        patch=256,
        resize=256,
        interpolation="bicubic",
        gpu_precision="float16",
    ),
    EncoderRecipe(
        name="phikon",
        title="Phikon",
        repository="owkin/phikon",
        licence="Owkin non-commercial",
        pretrained_on_tcga=True,
        transformers=_transformers("vit", 768, 12, 12, 16, intermediate_size=3072),
    ),
    EncoderRecipe(
        name="phikon-v2",
        title="Phikon-v2",
        repository="owkin/phikon-v2",
        licence="Owkin non-commercial",
        pretrained_on_tcga=True,
        transformers=_transformers("dinov2", 1024, 24, 16, 16, mlp_ratio=4, use_swiglu_ffn=False),
    ),
    EncoderRecipe(
        name="midnight",
        title="Midnight-12k",
        repository="kaiko-ai/midnight",
        licence="MIT",
        pretrained_on_tcga=True,
        transformers=_transformers("dinov2", 1536, 40, 24, 14, mlp_ratio=4, use_swiglu_ffn=True),
        mean=(0.5, 0.5, 0.5),
        std=(0.5, 0.5, 0.5),
        pooling="token+mean",
        gpu_precision="float16",
    ),
    *(
        EncoderRecipe(
            name=f"hibou-{letter.lower()}",
            title=f"Hibou-{letter.upper()}",
            repository=f"histai/hibou-{letter}",
            licence="Apache-2.0",
            pretrained_on_tcga=False,
            # Its makers publish it in the layouts of both DINOv2, which timm reads, and transformers.
            architecture=f"vit_{scale}_patch14_reg4_dinov2",
            timm=_timm(*shape, 14, reg_tokens=4, no_embed_class=True, **_swiglu(ratio)),
            transformers=_transformers("dinov2_with_registers", *shape, 14, **_HIBOU),
            interpolation="bicubic",
            mean=(0.7068, 0.5755, 0.7220),
            std=(0.1950, 0.2316, 0.1816),
        )
        for letter, scale, shape, ratio in (
            ("b", "base", (768, 12, 12), 5.33334),
            ("L", "large", (1024, 24, 16), 5.34375),
        )
    ),
    # Lunit and Kaiko publish on GitHub. These repositories hold another person's copies, which TRIDENT uses too.
    *(
        EncoderRecipe(
            name=f"lunit-vits{patch}",
            title=f"Lunit ViT-S/{patch}",
            repository=f"1aurent/vit_small_patch{patch}_224.lunit_dino",
            licence="Lunit non-commercial",
            pretrained_on_tcga=True,
            aliases=(f"lunit-dino-s{patch}",),
            architecture=f"vit_small_patch{patch}_224",
            timm=_timm(384, 12, 6, patch),
            interpolation="bicubic",
            mean=(0.70322989, 0.53606487, 0.66096631),  # from Lunit's release notes; the copies' configs differ
            std=(0.21716536, 0.26081574, 0.20723464),
        )
        for patch in (16, 8)
    ),
    *(
        EncoderRecipe(
            name=f"kaiko-vit{letter}{shape[-1]}",
            title=f"Kaiko ViT-{letter.upper()}/{shape[-1]}",
            repository=f"1aurent/{architecture}.kaiko_ai_towards_large_pathology_fms",
            licence="Kaiko non-commercial",
            pretrained_on_tcga=True,
            architecture=architecture,
            timm=_timm(*shape),
            patch=256,
            mean=(0.5, 0.5, 0.5),
            std=(0.5, 0.5, 0.5),
        )
        for letter, architecture, shape in (
            ("s", "vit_small_patch16_224", (384, 12, 6, 16)),
            ("s", "vit_small_patch8_224", (384, 12, 6, 8)),
            ("b", "vit_base_patch16_224", (768, 12, 12, 16)),
            ("b", "vit_base_patch8_224", (768, 12, 12, 8)),
            ("l", "vit_large_patch14_reg4_dinov2", (1024, 24, 16, 14)),
        )
    ),
)


def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9/]", "", re.sub("^hf[-_]hub:", "", name.lower()))


_BY_NAME = {
    _plain(name): recipe
    for recipe in RECIPES
    for name in (recipe.name, recipe.title, recipe.repository, recipe.repository.partition("/")[2], *recipe.aliases)
}


def recipe_for(settings: EncoderSettings) -> EncoderRecipe | None:
    """The model that `encoder.name` means: by its short name, its repository, or a folder named as either."""
    name = settings.name
    if name.startswith(("/", ".", "~")) or "://" in name or Path(name).is_dir():
        in_hub_cache = re.search(r"models--([^/]+)--([^/]+)/snapshots/", name)
        name = "/".join(in_hub_cache.groups()) if in_hub_cache else Path(os.path.abspath(name)).name
    return _BY_NAME.get(_plain(name))


def recipe_named(encoder: str) -> EncoderRecipe | None:
    """The model that a feature file names, whether this tool wrote it or another. Suffixes tell how it was run."""
    return _BY_NAME.get(_plain(re.sub(r"(-(recipe\d+|tuned|cls|full|[0-9a-f]{8}))+$", "", encoder)))


def recipe_in_use(settings: EncoderSettings) -> EncoderRecipe | None:
    """Format 1 had no recipes, even for the models that now have one."""
    return recipe_for(settings) if settings.recipe_version > 1 else None
