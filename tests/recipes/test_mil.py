import jax
import numpy as np
import pytest
import torch

from benchmarks.mil import torch_loss, torch_scorer
from benchmarks.training import first_variables, stepper
from vad_jax.recipes.mil import MILRecipe
from vad_jax.recipes.top_k import TopKRecipe
from vad_jax.runs.settings import read_recipe
from vad_jax.training import step

BAGS = np.random.default_rng(0).standard_normal((80, 32, 24), np.float32) / 5
LABELS = np.arange(80) % 2


def sample(recipe, labels, steps):
    return np.stack([step.sample(recipe, labels, n) for n in steps], axis=1)


def scores(recipe, variables, bags):
    rows = bags.reshape(-1, bags.shape[-1])
    found, _ = jax.jit(recipe.predict)(variables, rows, np.ones(len(rows), bool))
    return np.reshape(found, bags.shape[:-1])


def test_training_follows_pytorch():
    recipe = MILRecipe(dropout=0)
    model = torch_scorer(first_variables(recipe, BAGS, LABELS), 0)
    optimizer, expected = torch.optim.Adagrad(model.parameters(), 0.001, eps=1e-8), []
    for index in sample(recipe, LABELS, range(20)).swapaxes(0, 1):
        optimizer.zero_grad()
        (loss := torch_loss(model, torch.from_numpy(BAGS[index]))).backward()
        optimizer.step()
        expected.append(loss.item())
    np.testing.assert_allclose(stepper(recipe, BAGS, LABELS, 20)(), expected, rtol=1e-4)


def test_sultanis_hinge_meets_every_normal_bag():
    recipe, _ = read_recipe("sultani").check({"dropout": 0, "smoothness": 0, "sparsity": 0})
    variables = first_variables(recipe, BAGS, LABELS)
    bags = BAGS[sample(recipe, LABELS, range(1))[:, 0]]
    tops = scores(recipe, variables, bags).max(-1)
    hinges = sum(np.mean([max(0, 1 - a + n) for n in tops[:, 1]]) for a in tops[:, 0])
    squares = sum((x**2).sum() for x in jax.tree.leaves(variables) if x.ndim == 2)
    assert stepper(recipe, BAGS, LABELS, 1)().item() == pytest.approx(
        float(hinges + squares / 1000), 1e-5
    )


def test_batches_depend_on_the_seed_and_the_step_alone():
    index = sample(MILRecipe(), LABELS, range(5))
    assert np.array_equal(index[:, 3:], sample(MILRecipe(), LABELS, range(3, 5)))
    assert not np.array_equal(index, sample(MILRecipe(seed=1), LABELS, range(5)))
    assert (LABELS[index] == [1, 0]).all()
    assert len(np.unique(index[:, 0])) == 60
    assert np.bincount(sample(MILRecipe(), LABELS[:6], range(1)).ravel()).tolist() == [10] * 6


def test_standardising_removes_the_training_sets_offset_and_scale():
    recipe = MILRecipe(standardise=True)
    found = [scores(recipe, first_variables(recipe, x, LABELS), x) for x in (BAGS, 7 * BAGS + 3)]
    np.testing.assert_allclose(*found, atol=1e-4)


@pytest.mark.parametrize(("dropout_per", "gap_from_noise"), [("bag", False), ("segment", True)])
def test_dropout_opens_no_gap_within_a_bag(dropout_per, gap_from_noise):
    """Equal segments owe all of Eq. 7, which is 1 a pair, unless noise tells them apart."""
    bags = BAGS[:, :1].repeat(32, axis=1)
    recipes = [MILRecipe(dropout_per=dropout_per, within=weight) for weight in (0, 1)]
    without, with_it = (stepper(recipe, bags, LABELS, 1)().item() for recipe in recipes)
    assert (with_it - without < 29.99) == gap_from_noise


def test_equation_7_grows_over_its_warm_up():
    bags, frozen = BAGS[:, :1].repeat(32, axis=1), {"learning_rate": 1e-12}
    recipes = MILRecipe(within_warm_up=2, **frozen), MILRecipe(within=0, **frozen)
    with_it, without = (stepper(recipe, bags, LABELS, 4)() for recipe in recipes)
    np.testing.assert_allclose(with_it - without, [10, 20, 30, 30], atol=1e-3)


def test_a_score_sees_one_earlier_row_and_no_later_one():
    identity = {"params": {"score": {"kernel": np.ones((1, 1)), "bias": np.zeros(1)}}}
    rows = np.array([[2.0], [4], [0], [8]])
    logits = TopKRecipe(hidden=()).model().apply(identity, rows, np.ones(4, bool), False)
    np.testing.assert_allclose(logits, [2, 3, 2, 4])


def test_swapping_scenes_hides_the_scene_and_spares_a_long_anomaly():
    """Channel 0 differs among normal videos too. Channel 1 is raised in anomalous ones alone."""
    bags = np.zeros((80, 32, 2), np.float32)
    bags[:, :, 0] = np.random.default_rng(0).standard_normal((80, 1)) + 3 * LABELS[:, None]

    def loss(bags, swap):
        recipe = TopKRecipe(swap=swap, overlay=0, dropout=0, learning_rate=0.02, steps=100)
        return stepper(recipe, bags, LABELS, 100)()[-10:].mean()

    assert loss(bags, swap=0) < 0.5
    assert loss(bags, swap=1) == pytest.approx(2 * np.log(2), abs=0.01)
    bags[:, :, 1] = LABELS[:, None]
    assert loss(bags, swap=1) < 0.1
