"""Each expected value is worked out here, number by number, from the papers' formulas."""

from math import dist, exp, log

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from geoloc_ros.retrieval.encoder import Encoder
from geoloc_ros.training.augment import augmented
from geoloc_ros.training.batches import deal, with_look_alikes
from geoloc_ros.training.data import Picture
from geoloc_ros.training.losses import Criterion
from geoloc_ros.training.metrics import average_precision, recall
from geoloc_ros.training.recipe import Augment, Loss, load_recipe

DRONE = [(1.0, 0.0), (0.6, 0.8), (-0.8, 0.6)]
SATELLITE = [(0.8, 0.6), (0.0, 1.0), (-1.0, 0.0)]
OTHERS = [(i, j) for i in range(3) for j in range(3) if i != j]


def dot(a, b):
    return a[0] * b[0] + a[1] * b[1]


def computed(negative=None, **fields):
    negative = ~torch.eye(3, dtype=torch.bool) if negative is None else torch.tensor(negative)
    return Criterion(Loss(**fields))(
        torch.tensor([DRONE]), torch.tensor([SATELLITE]), negative, torch.ones(1, 3)
    ).item()


def dcl(queries, gallery, tau, attraction):
    return np.mean(
        [
            -attraction * dot(q, gallery[i]) / tau + log(sum(exp(dot(q, g) / tau) for g in gallery if g != gallery[i]))
            for i, q in enumerate(queries)
        ]
    )


def test_infonce_is_msm_equation_2():
    terms = [[exp(dot(q, g) / 0.2) for g in SATELLITE] for q in DRONE]
    expected = np.mean([-log(row[i] / sum(row)) for i, row in enumerate(terms)])
    assert computed(name="infonce", temperature=0.2) == pytest.approx(expected, abs=1e-5)


def test_dcl_is_msm_equation_5():
    expected = dcl(DRONE, SATELLITE, 0.2, 1.3)
    assert computed(name="dcl", temperature=0.2, attraction=1.3) == pytest.approx(expected, abs=1e-5)


def test_symmetric_dcl_is_msm_equation_6():
    expected = dcl(DRONE, SATELLITE, 0.07, 1) + 0.5 * dcl(SATELLITE, DRONE, 0.07, 1)
    assert computed(name="symmetric_dcl") == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("distance", ["euclidean", "cosine"])
@pytest.mark.parametrize("name", ["triplet", "soft_triplet", "advanced_triplet", "piecewise_triplet"])
def test_triplet_losses_are_cca_equations_5_to_8(name, distance):
    terms, separated = [], set()
    for i, j in OTHERS:
        if distance == "euclidean":
            positive, negative = dist(DRONE[i], SATELLITE[i]), dist(DRONE[i], SATELLITE[j])
            lead, pull = negative - positive, exp(0.3 * positive)
        else:
            positive, negative = dot(DRONE[i], SATELLITE[i]), dot(DRONE[i], SATELLITE[j])
            lead, pull = positive - negative, exp(-0.3 * positive)
        soft, advanced = log(1 + exp(-4 * lead)), log(1 + exp(-4 * lead) + pull)
        forms = {"triplet": max(0.7 - lead, 0), "soft_triplet": soft, "advanced_triplet": advanced}
        terms.append(forms.get(name, advanced if lead >= 0.7 else soft))
        separated.add(lead >= 0.7)
    assert separated == {True, False}
    loss = computed(name=name, distance=distance, alpha=4, beta=0.3, margin=0.7)
    assert loss == pytest.approx(np.mean(terms), abs=1e-5)


def test_neighbouring_tiles_are_not_negatives():
    negative = [[False, False, True], [False, False, True], [True, True, False]]
    rivals = [[2], [2], [0, 1]]
    expected = np.mean(
        [log(sum(exp(dot(q, SATELLITE[j])) for j in rivals[i])) - dot(q, SATELLITE[i]) for i, q in enumerate(DRONE)]
    )
    assert computed(negative, name="dcl", temperature=1) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("ranks", "expected"),
    [([0], 1), ([1], 1 / 4), ([4], 1 / 10), ([0, 1], 1), ([0, 2], (1 + (1 / 2 + 2 / 3) / 2) / 2)],
)
def test_average_precision_is_trapezoidal(ranks, expected):
    assert average_precision(np.array(ranks)) == pytest.approx(expected)


def classes(*numbers):
    return np.array([(number, 0, 0) for number in numbers], float)


def test_recall_counts_ranks_and_passes_over_ignored_pictures():
    gallery = np.eye(9)  # the last is of class -1
    scores = [[9, 1, 1, 1, 1, 1, 1, 1, 10], [5, 3, 4, 1, 1, 1, 1, 1, 0], [7, 6, 1, 5, 4, 3, 2, 0, 0], [1] * 9]
    result = recall(np.array(scores), classes(0, 1, 2, np.nan), gallery, classes(*range(8), np.nan), True)
    assert (result.at_1, result.at_5, result.at_10) == pytest.approx((1 / 3, 2 / 3, 1))
    assert result.average_precision == pytest.approx((1 + 1 / 6 + 1 / 14) / 3)


def test_vectors_that_are_not_normalised_are_ranked_by_distance():
    arguments = np.array([[1.0, 0]]), classes(0), np.array([[1.0, 0.1], [5, 0]]), classes(0, 1)
    assert (recall(*arguments, False).at_1, recall(*arguments, True).at_1) == (1, 0)


def test_a_collapsed_model_scores_nothing():
    assert recall(np.ones((3, 2)), classes(0, 1, 2), np.ones((3, 2)), classes(0, 1, 2), True).at_1 == 0


@pytest.mark.parametrize(("name", "millions"), [("msm-tiny", 28.4), ("msm-resnet", 51.1)])
def test_parameter_counts_are_the_papers(name, millions):
    """The paper's 51.2 is twice a rounded 25.6."""
    with torch.device("meta"):
        encoder = Encoder(load_recipe(name).encoder, download=False)
    assert round(sum(each.numel() for each in encoder.parameters()) / 1e6, 1) == millions


@given(st.lists(st.integers(0, 9), max_size=60), st.integers(2, 5), st.integers(0, 99))
def test_no_batch_holds_a_class_twice(more, size, seed):
    labels = np.array([*range(5), *more])
    batches = deal(np.random.default_rng(seed).permutation(len(labels)), labels, size)
    assert batches.shape == (len(labels) // size, size)
    assert all(len(set(labels[batch])) == size for batch in batches)


def test_mining_takes_the_distant_look_alike_and_not_the_neighbour():
    positions = np.array([(0, 0, 0), (0, 0.2, 0), (0, 5, 0), (0, 9, 0)], float)
    descriptors = np.array([(1, 0), (1, 0), (0, 1), (0.9, 0.1)])
    assert with_look_alikes(np.arange(4), positions, descriptors, 1).tolist() == [0, 3, 1, 2]


def test_msm_turns_both_views_in_step_and_cca_only_the_satellite():
    picture = Picture(np.random.default_rng(0).integers(0, 255, (32, 32, 3), np.uint8), np.ones((32, 32), bool))
    seen = set()
    for rng in map(np.random.default_rng, range(40)):
        drone, satellite = augmented(picture, picture, Augment(paired_turns=True), rng)
        assert np.array_equal(drone.rgb, satellite.rgb)
        seen.add(drone.rgb.tobytes())
        drone, satellite = augmented(picture, picture, load_recipe("cca").augment, rng)
        assert np.array_equal(drone.rgb, picture.rgb) and not np.array_equal(satellite.rgb, picture.rgb)
    assert len(seen) == 8
