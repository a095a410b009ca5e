"""Models with no recipe of ours run as their own files or the settings say."""

from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image

from raygleason.config.schema import EncoderSettings
from raygleason.encoders.inference import Encoder
from raygleason.encoders.weights import fetch_weights
from raygleason.messages.errors import InputError
from tests.encoders.networks import (
    CUBIC,
    HALF,
    HIBOU,
    PATCHES,
    TINY,
    TINY_HF,
    assert_equal,
    embedded,
    hf,
    hf_folder,
    prepared,
    randomised,
    vit,
    with_mean,
)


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
