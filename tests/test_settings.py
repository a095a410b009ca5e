import pytest
import typer
import yaml

from raygleason.cli import app
from raygleason.config.loading import CONFIGS, NAMES, dump_config, load_config, resolve_config, setting_keys
from raygleason.config.options import FLAGS
from raygleason.config.schema import Config
from raygleason.messages.errors import InputError


def test_the_default_file_lists_every_setting_at_its_default():
    assert load_config("default") == Config()
    assert list(setting_keys(yaml.safe_load((CONFIGS / "default.yaml").read_text()))) == list(setting_keys())


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_config_loads_back_the_same(name, tmp_path):
    config = load_config(name, ["train.learning_rate=1e-5", "labels.gleason=2019", "encoder.options.init_values=1e-5"])
    (tmp_path / "config.yaml").write_text(dump_config(config))
    assert load_config(tmp_path / "config.yaml") == config
    assert (config.train.learning_rate, config.labels.gleason) == (1e-5, "2019")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", "Did you mean train.epochs"),
        ("tilling.mpp=1", "Did you mean tiling.mpp"),
        ("seed.x=1", "no setting seed.x"),
        ("train.epochs", "KEY=VALUE"),
        ("train.epochs=many", "train.epochs = 'many'"),
        ("train.epochs=true", "train.epochs"),
        ("cv.folds=1", "greater than or equal to 2"),
        ("selection.top_fraction=10", "less than or equal to 1"),
        ("tiling.mpp=.nan", "tiling.mpp"),
        ("task=grade", "no task 'grade'. Choose gs7, low-high, isup, cancer"),
        ("train.members=9", "cv.inner_folds"),
        ("encoder.mean=[124, 116, 104]", "less than or equal to 1"),
        ("encoder.pooling=cls", "token\\+mean"),
    ],
)
def test_a_wrong_setting_is_named(override, message):
    with pytest.raises(InputError, match=message):
        load_config(None, [override])


def test_an_unknown_config_lists_the_known():
    with pytest.raises(InputError, match="paper-gs7"):
        load_config("paper")


def test_every_shared_option_is_a_flag_of_each_command_that_takes_options():
    commands = typer.main.get_command(app).commands
    for name in ("demo", "check", "run", "embed", "train", "predict", "reproduce"):
        flags = {flag for parameter in commands[name].params for flag in parameter.opts}
        assert {flag.name for flag in FLAGS.values()} <= flags


def test_options_are_shortcuts_for_settings_and_a_misspelt_one_is_refused():
    config = resolve_config({"config": "demo", "overrides": ["task=gs7", "seed=3"], "task": "isup", "mpp": 0.4})
    assert (config.cv.folds, config.seed, config.task, config.slides.mpp) == (4, 3, "isup", 0.4)
    with pytest.raises(TypeError, match="'overides'"):
        resolve_config({"overides": {}})


def suited(config):
    return config.tiling.mpp, config.tiling.size, config.colour.normalise


@pytest.mark.parametrize("source", [None, "demo", "graph", CONFIGS / "default.yaml", Config(), load_config("default")])
def test_a_pathology_model_brings_its_scale_size_and_colour(source):
    assert suited(load_config(source, ["encoder.name=UNI"])) == (0.5, 256, False)
    assert suited(load_config(source, ["encoder.name=owkin/phikon"])) == (0.5, 224, False)
    assert suited(load_config(source, ["encoder.name=virchow", "tiling.mpp=1", "colour.normalise=true"])) == (
        1,
        224,
        True,
    )


def test_an_edited_copy_of_the_default_file_suits_its_encoder_and_is_saved_resolved(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        (CONFIGS / "default.yaml").read_text().replace("name: resnet34", "name: virchow")
    )
    saved = yaml.safe_load(dump_config(load_config(tmp_path / "mine.yaml")))
    assert (saved["tiling"]["mpp"], saved["tiling"]["size"], saved["colour"]["normalise"]) == (0.5, 224, False)
    assert suited(load_config(Config(encoder={"name": "virchow"}))) == (0.5, 224, False)


def test_a_saved_config_keeps_its_values_and_says_where_they_do_not_suit(tmp_path, capsys):
    (tmp_path / "config.yaml").write_text(dump_config(load_config(None, ["encoder.revision=abc"])))
    overrides = ["encoder.name=uni", "colour.normalise=auto"]
    config = resolve_config({"config": tmp_path / "config.yaml", "overrides": overrides})
    assert suited(config) == (1.0, 256, False) and config.encoder.revision is None
    assert "tiling.mpp to 1.0, and UNI expects 0.5" in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("encoder", "overrides", "version"),
    [
        ({"name": "owkin/phikon", "revision": "abc"}, [], 1),
        ({"name": "/models/uni"}, [], 1),
        ({"name": "vit_large_patch16_224", "weights": "/uni.bin"}, ["encoder.weights=/moved.bin"], 1),
        ({"name": "vit_large_patch16_224", "weights": "/uni.bin"}, ["encoder.name=uni"], 2),
        ({"name": "owkin/phikon"}, [], 2),  # no run saved it, or it would have a revision
        ({"name": "uni", "weights": "/uni.bin"}, [], 2),
        ({"name": "resnet34", "revision": "abc"}, [], 2),
    ],
)
def test_only_what_the_release_saved_is_loaded_in_its_way(encoder, overrides, version, tmp_path):
    encoder = {"weights": None, "revision": None, "options": {}, "precision": "auto"} | encoder
    (tmp_path / "config.yaml").write_text(yaml.safe_dump({"encoder": encoder, "model": {"layers": 3}}))
    config = load_config(tmp_path / "config.yaml", overrides)
    (tmp_path / "config.yaml").write_text(dump_config(config))
    assert config.encoder.recipe_version == version and load_config(tmp_path / "config.yaml") == config
