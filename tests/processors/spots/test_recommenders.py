import io
import random
from collections import Counter

import numpy as np
import pytest

from benchmarks.spots import synthetic_photos
from processors.errors import InputError
from processors.settings import SpotSettings
from processors.spots import evaluation
from processors.spots.areas import Circle
from processors.spots.choice import Choice, fit_weights
from processors.spots.geohash import cell_of
from processors.spots.methods import METHODS, fit
from processors.spots.ratings import hold_out
from processors.spots.recommender import Recommender
from processors.spots.svd import factorise
from processors.spots.visits import read_visits

DEFAULTS = SpotSettings()


def at(north, east=0):
    """The cell about so many kilometres from a point in Lyon."""
    return cell_of(45.76 + north / 111, 4.83 + east / 77.6, 7)


def crowd(name, size, *cells):
    return {f"{name}{number}": dict.fromkeys(cells, 1) for number in range(size)}


@pytest.fixture(scope="module")
def city():
    visits = {}
    for user, latitude, longitude in synthetic_photos(photos=3000, users=150, cities=1):
        visits.setdefault(user, Counter())[cell_of(latitude, longitude, 7)] += 1
    return visits


@pytest.mark.parametrize("method", METHODS)
def test_only_new_cells_above_the_floor_are_recommended_whatever_the_order_of_the_input(method, city):
    users = Counter(cell for cells in city.values() for cell in cells)
    shuffled = {user: dict(reversed(city[user].items())) for user in random.Random(0).sample(sorted(city), len(city))}
    recommend, again = fit(method, city, DEFAULTS), fit(method, shuffled, DEFAULTS)
    for user, own in city.items():
        cells = recommend(user, 10)
        assert len(set(cells)) == 10
        assert all(users[cell] >= 3 and cell not in own for cell in cells)
        assert cells == again(user, 10)
    assert recommend("newcomer", 5) == sorted(users, key=lambda cell: (-users[cell], cell))[:5]


@pytest.mark.parametrize("method", METHODS)
def test_a_home_is_no_spot_however_many_photos_and_virtual_ratings_it_has(method):
    home = at(0)
    visits = {"ann": {home: 500}, "bob": {home: 300}, **crowd("neighbour", 2, at(0.15)), **crowd("n", 2, at(-0.15))}
    assert fit(method, visits, DEFAULTS)("n0", 10) == []
    assert fit(method, {**visits, "guest": {home: 1}}, DEFAULTS)("n0", 10) == [home]
    assert fit(method, {}, DEFAULTS)("anyone", 10) == []


def test_the_papers_baselines():
    passed, loved, close = at(5), at(10), at(0.5)
    visits = {f"u{n}": {loved if n < 3 else at(20 + n): 9, passed: 1} for n in range(5)}
    visits |= {**crowd("local", 3, close), "me": {at(0): 5, at(11): 1}}
    visits["local0"] = {close: 1, at(40): 9}
    best = {method: fit(method, visits, DEFAULTS)("me", 1) for method in ("pop-all", "pop-h", "home")}
    assert best == {"pop-all": [passed], "pop-h": [loved], "home": [close]}


def test_svd_learns_which_cells_are_liked():
    ratings = {f"u{n}": {"liked": 5.0, "disliked": 1.0} for n in range(200)}
    assert factorise(ratings, ["liked", "disliked"])("u0") == pytest.approx([5, 1], abs=0.2)


def test_each_kind_of_evidence_lifts_a_spot_and_is_its_reason():
    mine, beside, kindred, famous, plain = at(0), at(0.3), at(0, 3), at(0, -3), at(-3)
    visits = crowd("a", 3, beside) | crowd("b", 5, mine, kindred) | crowd("c", 60, famous) | crowd("d", 5, plain)
    found = Recommender.build(visits, DEFAULTS).suggest({mine: 1}, 10)
    assert found[-1].cell == plain
    assert {s.cell: s.reason for s in found[:3]} == {beside: "nearby", kindred: "similar_users", famous: "popular"}


def test_suggestions_keep_to_an_area_and_to_coarser_cells_not_yet_visited():
    recommender = Recommender.fit(crowd("a", 9, at(0)) | crowd("b", 5, at(30)) | crowd("c", 3, at(60)), DEFAULTS)
    far = Circle(latitude=45.76 + 60 / 111, longitude=4.83, radius=1000)
    assert [s.cell for s in recommender.suggest({at(1): 1}, 5, area=far)] == [at(60)]
    sibling = at(0)[:6] + ("0" if at(0)[6] != "0" else "1")
    assert [s.cell for s in recommender.suggest({sibling: 1}, 5, precision=5)] == [at(30)[:5], at(60)[:5]]


def test_a_stored_recommender_answers_the_same_and_a_newer_format_is_refused(city):
    recommender = Recommender.fit(city, DEFAULTS)
    loaded = Recommender.from_bytes(recommender.to_bytes())
    assert all(loaded.suggest(own, 10) == recommender.suggest(own, 10) for own in list(city.values())[:20])
    newer = io.BytesIO()
    np.savez(newer, format=99)
    with pytest.raises(InputError, match="newer"):
        Recommender.from_bytes(newer.getvalue())


def test_the_choice_model_recovers_the_weights_that_made_the_choices():
    rng, true = np.random.default_rng(0), np.array([1.0, -0.5])
    menus = rng.normal(size=(2000, 8, 2)).astype(np.float32)
    choices = [Choice(menu, int((menu @ true + rng.gumbel(size=8)).argmax())) for menu in menus]
    assert fit_weights(choices, np.zeros(2)) == pytest.approx(true, abs=0.08)


def test_a_held_out_cell_leaves_with_all_its_photos(city):
    remaining, hidden = hold_out(city, 0)
    assert set(hidden) == {user for user, cells in city.items() if len(cells) > 1}
    assert all(
        remaining[user] | {cell: city[user][cell]} == city[user] != remaining[user] for user, cell in hidden.items()
    )
    assert hold_out(city, 1)[1] != hidden


def test_the_measures_of_a_known_ranking():
    # The wanderer's hidden cell ranks first or second behind the most popular one, and the loner's is no spot.
    visits = crowd("a", 9, at(0)) | crowd("b", 4, at(5)) | crowd("c", 4, at(9))
    visits |= {"wanderer": {at(5): 1, at(9): 1}, "loner": {at(20): 1, at(30): 1}}
    (result,) = evaluation.evaluate(visits, ["pop-all"], DEFAULTS, 10, [0])
    assert (result.users, result.hit_rate.value, result.reciprocal_rank.value) == (2, 0.5, 0.25)
    assert result.discounted_gain.value == pytest.approx(0.5 / np.log2(3))
    assert (result.hit_rate.low, result.hit_rate.high) == (0, 1)


def test_a_sweep_never_sees_the_test_cells(city, monkeypatch):
    seen = []
    monkeypatch.setattr(evaluation, "fit", lambda method, visits, settings: seen.append(visits) or (lambda *_: []))
    list(evaluation.sweep(city, ["blend"], DEFAULTS, 10, [0]))
    assert seen
    assert not any(cell in visits[user] for visits in seen for user, cell in hold_out(city, 0)[1].items())


@pytest.mark.parametrize(("name", "least"), [("pisa", 1), ("lyon", 1.35)])
def test_the_default_beats_popularity_in_real_cities(shared_data, name, least):
    visits = read_visits(shared_data / "places" / f"{name}.csv", 7, pytest.fail)
    (result,) = evaluation.evaluate(visits, ["blend"], DEFAULTS, 10, [0])
    assert result.lift.value > least
