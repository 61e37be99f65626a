import pytest

from vad_jax import InputError
from vad_jax.recipes.mil import MILRecipe
from vad_jax.runs.settings import Draft, Protocol, read_recipe, settings_of, shipped


def load_recipe(recipe, overrides=None):
    return read_recipe(recipe).check(overrides)[0]


def test_shipped_recipes_survive_a_round_trip():
    assert list(shipped()) == ["eadn", "mil", "mil_paper", "sultani"]
    for recipe, protocol in (read_recipe(name).check() for name in shipped()):
        _, *settings = settings_of(recipe, protocol).items()
        assert Draft(type(recipe), dict(settings), "").check() == (recipe, protocol)
    assert read_recipe("mil_paper").check() == (MILRecipe(within_warm_up=2000), Protocol())
    assert read_recipe("mil").check()[1] == Protocol(validation=0.1)


def test_settings_as_people_type_them(tmp_path):
    (path := tmp_path / "r.yaml").write_bytes(b"\xef\xbb\xbffamily: mil\r\nLearning-Rate: 1e-2\r\n")
    recipe = load_recipe(path, {"hidden": "64 8", "standardise": "true", "steps": "7"})
    assert recipe == MILRecipe(learning_rate=0.01, hidden=(64, 8), standardise=True, steps=7)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learning_rte: 1", "unknown setting learning_rte; did you mean learning_rate"),
        ("steps: many", "steps is 'many'"),
        ("steps: 0", "steps is 0: .* greater than or equal to 1"),
        ("dropout: 1", "less than 1"),
        ("crops: five", "'ten', 'center' or 'dense'"),
        ("hidden: [8, 0]", "at least 1"),
        ("pad: true", "neither padded"),
        ("select: best", "'last' or 'validation'"),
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
