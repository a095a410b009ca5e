import pytest
import yaml

from raygleason.config import Config
from raygleason.errors import InputError
from raygleason.settings import CONFIGS, NAMES, dump_config, load_config, setting_keys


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
        ("task=grade", "'gs7', 'low-high' or 'isup'"),
        ("train.members=9", "cv.inner_folds"),
        ("tiling.size=1024", "over 2 GB"),
    ],
)
def test_a_wrong_setting_is_named(override, message):
    with pytest.raises(InputError, match=message):
        load_config(None, [override])


def test_an_unknown_config_lists_the_known():
    with pytest.raises(InputError, match="paper-gs7"):
        load_config("paper")
