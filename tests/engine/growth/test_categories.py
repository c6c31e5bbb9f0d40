import numpy as np
import pandas as pd
import pytest

from engine import CurveTree


def levels_and_curves(seed, n_levels, points=8):
    random = np.random.default_rng(seed)
    return random.normal(size=(n_levels, points)), random.uniform(1, 20, n_levels)


def brute_force_gain(means, weights):
    subsets = np.arange(1, 2 ** (len(means) - 1))[:, None] >> np.arange(len(means)) & 1
    left, left_sum = subsets @ weights, subsets @ (weights[:, None] * means)
    right, right_sum = weights.sum() - left, weights @ means - left_sum
    distances = ((left_sum / left[:, None] - right_sum / right[:, None]) ** 2).sum(axis=1)
    return (left * right / (left + right) * distances).max()


def found_gain(means, weights):
    X = np.array([[f"level {level}"] for level in range(len(means))])
    return CurveTree(max_leaves=2, min_meters=1).fit(X, means, weights).tree_.root.gain


@pytest.mark.parametrize("n_levels", range(2, 13))
def test_up_to_twelve_levels_equal_brute_force(n_levels):
    for seed in range(5):
        case = levels_and_curves(seed, n_levels)
        assert found_gain(*case) == pytest.approx(brute_force_gain(*case), rel=1e-9)


@pytest.mark.parametrize("points", [3, 8, 48])
def test_sixteen_levels_come_close_to_brute_force(points):
    cases = [levels_and_curves(seed, 16, points) for seed in range(50)]
    shares = [found_gain(*case) / brute_force_gain(*case) for case in cases]
    print(f"mean share {np.mean(shares):.5f}, least {min(shares):.3f}")
    assert np.mean(shares) >= 0.998


def test_five_hundred_levels_are_grouped_as_planted():
    random = np.random.default_rng(0)
    level, planted = random.integers(500, size=20_000), random.random(500) < 0.4
    X = pd.DataFrame({"noise": random.random(20_000), "area": [f"A{code}" for code in level]})
    Y = planted[level, None] + random.normal(0, 0.5, (20_000, 12))
    segments = CurveTree(max_leaves=2).fit(X, Y).apply(X)
    assert np.array_equal(segments == segments[0], planted[level] == planted[level[0]])


def test_a_postcode_of_noise_does_not_beat_a_real_attribute():
    meter = np.arange(300).repeat(10)
    for seed in range(30):
        random = np.random.default_rng(seed)
        real = random.random(300) < 0.5
        postcode = np.array([f"P{code}" for code in random.integers(150, size=300)])
        own_curves = random.normal(size=(300, 6)) + 0.45 * real[:, None]
        X = pd.DataFrame({"postcode": postcode[meter], "real": real[meter]})
        Y = own_curves[meter] + random.normal(0, 0.3, (3000, 6))
        assert CurveTree(max_leaves=2).fit(X, Y, groups=meter).tree_.root.split.attribute == "real"
    # The test is fair only if the postcode would win on its plain gain.
    gains = [CurveTree(max_leaves=2).fit(X[[name]], Y).tree_.root.gain for name in X]
    assert gains[0] > gains[1]
