import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from processors.covers import DEPTH, choose_covers, choose_from_shelves
from processors.settings import CoverSettings, ScoringSettings
from streams.photos.state import Photo
from tests.support import analysed

SAME = np.ones(256)


def candidate(name, quality, category="food", *, pinned=False, votes=0, **signals):
    event = analysed(name, model="m", quality=quality, category=category, **signals)
    photo = Photo(id=name, analysis=event, edits={"pinned": (1, int(pinned)), "votes": (1, votes)})
    return photo.candidate("m", ScoringSettings())


def chosen(candidates, business_type=None, **settings):
    return [cover.id for cover in choose_covers(candidates, business_type, CoverSettings(**settings), 0.9)]


def plenty():
    tops = {"food": 0.9, "drink": 0.6, "inside": 0.55, "outside": 0.5, "menu": 0.45, "other": 0.4}
    return [candidate(f"{name}{n}", top - n / 100, name) for name, top in tops.items() for n in range(8)]


@pytest.mark.parametrize(
    ("business_type", "expected"),
    [
        ("restaurant", "food0 food1 food2 drink0 inside0 outside0"),
        ("Coffee Shop", "food0 drink0 drink1 inside0 inside1 outside0"),
        ("café", "food0 drink0 drink1 inside0 inside1 outside0"),
        ("BAR", "food0 drink0 drink1 inside0 inside1 outside0"),
        ("dentist", "food0 drink0 inside0 inside1 outside0 other0"),
        (None, "food0 drink0 inside0 inside1 outside0 other0"),
    ],
)
def test_the_mix_follows_the_type_of_business(business_type, expected):
    assert chosen(plenty(), business_type) == expected.split()


def test_a_site_adds_its_own_mix_and_keeps_the_others():
    mixes = {"Take-away": ["menu", "food"]}
    assert chosen(plenty(), "take away", count=3, mixes=mixes) == ["food0", "menu0", "menu1"]
    assert chosen(plenty(), "restaurant", mixes=mixes) == chosen(plenty(), "restaurant")


def test_spare_places_fill_by_score_and_logos_and_tiny_photos_come_last():
    photos = [
        candidate("logo", 0.99, logo=0.55),
        candidate("tiny", 0.99, size=(320, 240)),
        candidate("poor", 0.05),
        candidate("good", 0.8, "menu"),
    ]
    assert chosen(photos) == ["good", "poor", "tiny", "logo"]
    assert chosen(photos, count=2) == ["good", "poor"]


def test_the_mix_does_not_pull_in_a_dreadful_photo():
    assert "street" not in chosen([*plenty()[:8], candidate("street", 0.1, "outside")], "restaurant")


def test_near_duplicates_never_share_the_covers_even_with_places_to_spare():
    burst = [candidate(f"burst{n:03}", 0.9, "drink" if n % 2 else "food", vector=SAME) for n in range(200)]
    assert chosen([*burst, candidate("other", 0.5)]) == ["burst000", "other"]


def test_one_photographer_does_not_take_over():
    keen = [candidate(f"keen{n:02}", 0.9, user="keen") for n in range(30)]
    others = [candidate(f"guest{n}", 0.6, user=f"guest{n}") for n in range(5)]
    assert chosen(keen + others) == ["keen00", "keen01", "guest0", "guest1", "guest2", "guest3"]
    rival = [candidate(f"rival{n}", 0.6, user="rival") for n in range(5)]
    assert chosen(keen + rival) == ["keen00", "keen01", "keen02", "rival0", "rival1", "rival2"]


def test_a_sole_photographer_still_gets_the_mix():
    alone = [candidate(c.id, c.judgement.quality, c.judgement.category, user="owner") for c in plenty()]
    assert chosen(alone, "restaurant") == chosen(plenty(), "restaurant")


def test_a_pin_comes_first_and_uses_its_place_in_the_mix():
    covers = choose_covers([*plenty(), candidate("pin", 0.01, pinned=True)], "restaurant", CoverSettings(), 0.9)
    assert [cover.id for cover in covers] == ["pin", "food0", "food1", "drink0", "inside0", "outside0"]
    assert covers[0].reason == "Pinned by the owner"
    assert covers[1].reason == "The next best 'food' photo for the restaurant mix"


def test_votes_break_a_near_tie_but_cannot_lock_a_photo_in():
    viral = candidate("viral", 0.6, votes=10**9)
    assert chosen([viral, candidate("near", 0.62), candidate("better", 0.7)]) == ["better", "viral", "near"]


@given(st.permutations(plenty()))
def test_the_order_of_arrival_does_not_matter(shuffled):
    assert chosen(shuffled, "bar") == chosen(plenty(), "bar")


@pytest.mark.parametrize(("signals", "most"), [({}, 10), ({"vector": SAME}, DEPTH)])
def test_only_the_top_of_a_shelf_is_read(signals, most):
    read = []

    def shelf():
        for n in range(100_000):
            read.append(n)
            yield candidate(f"{n:06}", 0.9, **signals)

    assert choose_from_shelves([], {"food": shelf()}, None, CoverSettings(), 0.9)
    assert len(read) <= most
