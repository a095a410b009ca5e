import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import torchvision
from PIL import Image

from raygleason.config.encoder_recipes import BACKBONES
from raygleason.config.schema import EncoderSettings
from raygleason.encoders.augment import augment
from raygleason.encoders.identity import EncoderId, Weights
from raygleason.encoders.inference import Encoder
from raygleason.encoders.weights import fetch_weights
from raygleason.messages.errors import InputError
from raygleason.slides.generated import draw_slide
from tests.cohorts import cli


@pytest.fixture(scope="module")
def patches():
    image = draw_slide(3, 4, seed=0)[0]
    return np.stack([image[700:956, x : x + 256] for x in range(400, 2200, 200)])


def encoder(device="cpu", **settings):
    return Encoder(fetch_weights(EncoderSettings(**{"layer": 4} | settings)), device, threads=2)


def plain(network, patches, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)):
    images = torchvision.transforms.functional.normalize(torch.tensor(patches).permute(0, 3, 1, 2) / 255, mean, std)
    with torch.no_grad():
        return network.eval()(images)


def lowest_cosine(ours, theirs):
    return torch.cosine_similarity(torch.tensor(ours), theirs).min()


@pytest.mark.parametrize("layer", [3, 4])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_fast_path_agrees_with_plain_fp32(device, layer, patches):
    network = torchvision.models.resnet34()
    network.load_state_dict(
        safetensors.torch.load(fetch_weights(EncoderSettings()).files["model.safetensors"].tobytes())
    )
    maps = plain(torch.nn.Sequential(*list(network.children())[: 4 + layer]), patches)
    assert lowest_cosine(encoder(device, layer=layer)(patches), maps.mean(dim=(2, 3))) > 0.999


@pytest.mark.parametrize("name", BACKBONES)
def test_each_backbone_loads_from_a_local_file(name, patches, tmp_path):
    """The weights here are generated: the test is of the loading, the head's removal and the fusing."""
    options = {"init_weights": False, "transform_input": True} if name == "googlenet" else {}
    network = torchvision.models.get_model(name, **options)
    torch.save(network.state_dict(), tmp_path / "weights.pth")
    head = [module for module in network.modules() if isinstance(module, torch.nn.Linear)][-1]
    seen = []
    head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    plain(network, patches[:1, :64, :64])
    settings = EncoderSettings(name=name, weights=str(tmp_path / "weights.pth"), layer=4, precision="fp32")
    files = {"pytorch_model.bin": np.fromfile(tmp_path / "weights.pth", np.uint8)}
    # Fetching would build VGG's large head a second time.
    weights = Weights(EncoderId(settings=settings, sha256=""), files) if name == "vgg19" else fetch_weights(settings)
    ours = Encoder(weights)(patches[:1, :64, :64])
    (tmp_path / "weights.pth").unlink()
    assert lowest_cosine(ours, seen[0]) > 0.9999


def test_a_timm_folder_brings_its_own_normalisation_and_size(patches, tmp_path):
    torch.manual_seed(0)
    network = timm.create_model("test_vit", num_classes=0)
    network.pretrained_cfg |= {"mean": (0.7, 0.5, 0.7), "std": (0.2, 0.3, 0.1)}
    timm.models._hub.save_for_hf(network, tmp_path, safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    expected = network.eval()(torch.stack([transform(Image.fromarray(patch)) for patch in patches])).detach()
    np.testing.assert_allclose(
        encoder(name=str(tmp_path), precision="fp32")(patches), expected, atol=5e-3
    )  # Pillow's rounding


def test_a_transformers_folder_gives_its_class_token(patches, tmp_path):
    import transformers

    shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32}
    network = transformers.ViTModel(transformers.ViTConfig(**shape))
    network.save_pretrained(tmp_path)
    processor = transformers.ViTImageProcessor(size=32, image_mean=[0.6] * 3, image_std=[0.3] * 3)
    processor.save_pretrained(tmp_path)
    expected = network.eval()(**processor(list(patches), return_tensors="pt")).last_hidden_state[:, 0].detach()
    np.testing.assert_allclose(encoder(name=str(tmp_path), precision="fp32")(patches), expected, atol=1e-3)


def test_weights_of_another_network_are_refused(tmp_path):
    torch.save(torchvision.models.resnet18().state_dict(), tmp_path / "other.pth")
    with pytest.raises(InputError, match="do not load into resnet34"):
        encoder(weights=str(tmp_path / "other.pth"))


def test_a_failed_download_is_an_error(cohort, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    done = cli("embed", cohort[0], "--out", tmp_path / "out", env=offline)
    assert done.returncode == 1 and "encoder.weights" in done.stderr and "Traceback" not in done.stderr
    assert not list(tmp_path.glob("out/embeddings/*"))


def test_running_out_of_memory_shrinks_the_batch(patches):
    shrinking = encoder()
    expected = shrinking(patches)

    def scarce(module, inputs):
        if len(inputs[0]) > 2:
            raise torch.OutOfMemoryError

    shrinking.backbone.register_forward_pre_hook(scarce)
    assert lowest_cosine(shrinking(patches), torch.tensor(expected)) > 0.9999 and shrinking.batch_size == 2


@pytest.mark.gpu
def test_a_gpu_that_really_runs_out_of_memory_still_embeds(patches):
    many, shrinking = np.tile(patches, (40, 1, 1, 1)), encoder("cuda")
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 4e8) / torch.cuda.mem_get_info()[1])
    try:
        embeddings = shrinking(many)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert shrinking.batch_size < 256 and lowest_cosine(embeddings[-9:], torch.tensor(encoder()(patches))) > 0.999


def test_augmentation_moves_pixels_and_keeps_colours(patches):
    changed = augment(patches[0], np.random.default_rng(0))
    assert changed.shape == patches[0].shape and np.abs(changed - patches[0].astype(int)).mean() > 10
    np.testing.assert_allclose(changed.mean(axis=(0, 1)), patches[0].mean(axis=(0, 1)), atol=10)


def test_the_encoders_threads_are_single_and_the_callers_keep_their_count(patches):
    before, seen, encoder = torch.get_num_threads(), set(), Encoder(fetch_weights(EncoderSettings()), threads=2)
    encoder.backbone.register_forward_hook(lambda *_: seen.add(torch.get_num_threads()))
    for _ in range(2):
        encoder(patches)
    with ThreadPoolExecutor(1) as later:
        assert seen == {1} and later.submit(torch.get_num_threads).result() == torch.get_num_threads() == before
