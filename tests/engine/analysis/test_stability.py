from dataclasses import replace

import numpy as np

from engine.analysis.stability import find_stability
from engine.dataset import Attribute
from engine.growth.compute import Compute, Runner
from engine.tree import ThresholdSplit
from tests.engine.analysis.tiny import FRIDAY, KIND, tiny


def shops_and_noise(n_meters=60, n_days=3):
    """Only the kind matters. `size` nearly repeats it, and `luck1`... are noise."""
    random = np.random.default_rng(1)
    is_shop = np.arange(n_meters) % 2
    rows = [
        (f"m{meter}", KIND.levels[shop], np.datetime64(FRIDAY) + day, own + 5 * shop)
        for meter, (shop, own) in enumerate(
            zip(is_shop, random.normal(0, 1, (n_meters, 4)), strict=True)
        )
        for day in range(n_days)
    ]
    columns = {f"luck{n}": random.random(n_meters) for n in range(5)}
    columns["size"] = np.append(1, is_shop[1:]) + random.random(n_meters) / 2
    attributes = (KIND, *(Attribute(name, varies_by="meter") for name in columns))
    columns = {name: values.repeat(n_days) for name, values in columns.items()}
    return tiny(rows, columns=columns, attributes=attributes, use=(), leaves=3, min_meters=2)


def stability_of(data, **compute):
    with Runner(Compute(**compute)) as runner:
        return find_stability(data, runner)


def test_a_real_split_comes_back_and_a_chance_one_does_not():
    found = stability_of(shops_and_noise())
    real, chance = found["splits"]
    assert found["resampled"] == "meters"
    assert (real["attribute"], real["same_cut"]) == ("kind", 1)
    assert [rival["attribute"] for rival in real["rivals"]] == ["size"]
    assert 0.8 < real["rivals"][0]["relative_gain"] < 1
    assert chance["same_cut"] <= chance["same_attribute"] < 0.6


def test_the_result_depends_on_neither_shards_nor_memory():
    data = shops_and_noise()
    reversed_shards = replace(data, shards=data.shards[::-1])
    assert stability_of(reversed_shards, memory=6 * 2**20) == stability_of(data)


def test_a_poor_cut_made_by_hand_does_not_come_back():
    data = shops_and_noise()
    tree = data.tree.resized(2)
    nodes = tree.nodes | {0: replace(tree.root, split=ThresholdSplit("luck0", 0.123, 0))}
    (edited,) = stability_of(replace(data, tree=replace(tree, nodes=nodes)))["splits"]
    assert (edited["same_attribute"], edited["rivals"][0]["attribute"]) == (0, "kind")


def test_a_real_effect_of_many_small_levels_comes_back():
    random = np.random.default_rng(0)
    postcodes = [f"P{meter % 200}" for meter in range(600)]
    rows = [
        (f"m{meter}", KIND.levels[shop], FRIDAY, random.normal([3 * (meter % 2), 2 * shop], 0.3))
        for meter, shop in enumerate(random.integers(2, size=600))
    ]
    postcode = Attribute("postcode", "category", tuple(postcodes[:200]), "meter")
    data = tiny(rows, columns={"postcode": postcodes}, attributes=(KIND, postcode), use=())
    (split,) = stability_of(data)["splits"]
    assert (split["attribute"], split["same_cut"] > 0.8) == ("postcode", True)


def test_few_meters_are_resampled_by_week():
    assert stability_of(shops_and_noise(6, 30))["resampled"] == "weeks"
