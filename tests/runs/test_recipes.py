import pytest

from vad_jax import InputError
from vad_jax.families.mil import MILRecipe
from vad_jax.runs.recipes import load_recipe, parse_recipe, settings_of, shipped


def test_shipped_recipes_survive_a_round_trip():
    assert list(shipped()) == ["eadn", "mil", "mil_paper", "sultani"]
    for recipe in map(load_recipe, shipped()):
        assert parse_recipe(settings_of(recipe), "") == recipe
    assert load_recipe("mil_paper") == MILRecipe(within_warm_up=2000)


def test_settings_as_people_type_them(tmp_path):
    (path := tmp_path / "r.yaml").write_bytes(b"\xef\xbb\xbffamily: mil\r\nLearning-Rate: 1e-2\r\n")
    recipe = load_recipe(path, {"hidden": "64 8", "standardise": "true", "steps": "7"})
    assert recipe == MILRecipe(learning_rate=0.01, hidden=(64, 8), standardise=True, steps=7)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learning_rte: 1", "unknown setting learning_rte; did you mean learning_rate"),
        ("steps: many", "steps is 'many'"),
        ("steps: 0", "steps is 0; it must be at least 1"),
        ("dropout: 1", "below 1"),
        ("crops: five", "'ten', 'center' or 'dense'"),
        ("fold: 6/5", "write K/N"),
        ("seed: 1\nseed: 2", "seed is set twice"),
        ("seed: &a 1\nsteps: *a", "in place of an alias"),
        ("seed: 1\nSeed: 2", "set twice"),
        ("hidden: [", "not valid YAML"),
    ],
)
def test_a_mistake_is_named(line, message, tmp_path):
    (path := tmp_path / "r.yaml").write_text(f"family: mil\n{line}")
    with pytest.raises(InputError, match=rf"r\.yaml.*{message}"):
        load_recipe(path)
