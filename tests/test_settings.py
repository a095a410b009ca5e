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
        ("task=grade", "'gs7', 'low-high', 'isup' or 'cancer'"),
        ("train.members=9", "cv.inner_folds"),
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
