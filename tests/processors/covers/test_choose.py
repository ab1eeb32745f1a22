from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from processors.covers.choose import DEPTH, choose_covers, choose_from_ranked
from processors.covers.rules import Rules
from processors.judgement import CATEGORIES
from processors.settings import CoverSettings, ScoringSettings
from processors.subjects import SUBJECTS
from streams.photos.state import Photo
from tests.support import analysed

SAME = np.ones(256)
MODEL = SimpleNamespace(labels=CATEGORIES, subjects=tuple(SUBJECTS), duplicate_similarity=0.9)
RELEASED = SimpleNamespace(labels=CATEGORIES, subjects=(), duplicate_similarity=0.9)


def photo(name, quality=0.5, subject="food", *, pinned=False, votes=0, **signals):
    signals = {"category": SUBJECTS.get(subject), "subjects": {subject: 1}} | signals
    event = analysed(name, model="m", quality=quality, **signals)
    stored = Photo(id=name, analysis=event, edits={"pinned": (1, int(pinned)), "votes": (1, votes)})
    return stored.candidate("m", ScoringSettings())


def several(count=8, **tops):
    return [
        photo(f"{name}{n}", top - n / 100, name.replace("_", " ")) for name, top in tops.items() for n in range(count)
    ]


def as_released(photos):
    return [photo(one.id, one.judgement.quality, category=one.judgement.category, subjects={}) for one in photos]


def rules_for(photos, business_type=None, model=MODEL, **settings):
    counts = Counter(label for one in photos for label in one.labels)
    return Rules(business_type, counts, CoverSettings(**settings), model)


def chosen(photos, *arguments, **settings):
    return [cover.id for cover in choose_covers(photos, rules_for(photos, *arguments, **settings))]


def reasons(photos, *arguments, **settings):
    """Why each photo is a cover, or none."""
    rules, by_id = rules_for(photos, *arguments, **settings), {one.id: one for one in photos}
    covers = {cover.id: cover.reason for cover in choose_covers(photos, rules)}
    return {one.id: rules.why_no_cover(one, [by_id[cover] for cover in covers]) for one in photos} | covers


DINING = several(food=0.7, drink=0.6, dining_room=0.8, storefront=0.5)
LODGING = several(bedroom=0.8, bathroom=0.7, building=0.5, pool=0.9, lobby=0.4)
NEVER = [
    photo("selfie", 0.99, "person"),
    photo("diner", 0.99, people=0.4),
    photo("receipt", 0.99, "document"),
    photo("perhaps a chat", 0.99, subjects={"food": 0.65, "screenshot": 0.35}),
    photo("meme", 0.99, overlay=0.9),
]
OFF = [photo("dog", 0.98, "animal"), photo("menu", 0.97, "menu", overlay=0.9), photo("thing", 0.99, "other")]


@pytest.mark.parametrize(
    ("photos", "business_type", "expected"),
    [
        (DINING, "restaurant", "food0 dining_room0 food1 food2 drink0 storefront0"),
        (DINING, None, "drink0 dining_room0 dining_room1 food0 drink1 storefront0"),
        (DINING, "Coffee Shop", "drink0 dining_room0 dining_room1 food0 drink1 storefront0"),
        (LODGING, "Bed & Breakfast", "bedroom0 pool0 pool1 bedroom1 building0 lobby0"),
        (LODGING, "a type that nobody knows", "bedroom0 pool0 pool1 bedroom1 building0 lobby0"),
    ],
)
def test_the_type_sets_the_mix_and_the_lead_and_intruders_change_nothing(photos, business_type, expected):
    assert chosen(photos, business_type) == expected.split()
    assert chosen(photos + NEVER + OFF, business_type) == expected.split()


@pytest.mark.parametrize("business_type", ["restaurant", "pet shop", None])
def test_people_documents_screenshots_and_captions_are_no_covers_even_with_nothing_else(business_type):
    assert chosen(NEVER, business_type) == []
    assert chosen([*NEVER, photo("owner", 0.1, "person", pinned=True)], business_type) == ["owner"]


def test_what_is_off_the_subject_appears_only_when_there_would_be_no_cover():
    assert chosen([*OFF, photo("poor", 0.01, size=(100, 100))], "restaurant") == ["poor"]
    assert chosen(OFF + NEVER, "restaurant") == ["dog"]
    assert chosen([photo("salad", 0.9), photo("lawn", 0.3, "garden")], "park") == ["lawn"]
    assert chosen([photo("logo", 0.9, logo=0.6), photo("soup", 0.1)], "restaurant") == ["soup"]
    assert chosen([photo("logo", 0.9, "graphic", logo=0.6)], "restaurant") == ["logo"]


def test_doubt_between_suitable_subjects_does_no_harm_and_other_doubt_does():
    unsure = photo("unsure", subjects={"dining room": 0.4, "bar": 0.3, "lobby": 0.2})
    assert chosen([unsure, photo("raw", subjects={"food": 0.45, "animal": 0.4})], "restaurant") == ["unsure"]


def test_the_photos_of_a_listing_with_no_type_say_what_it_is_about():
    pets = several(4, animal=0.8) + several(1, shop_floor=0.5, food=0.9)
    assert chosen(pets + NEVER) == ["animal0", "animal1", "animal2", "animal3", "shop_floor0"]
    assert chosen(several(3, product=0.6) + several(1, animal=0.9)) == ["product0", "product1", "product2"]
    assert chosen(several(2, animal=0.9) + several(1, food=0.5, bar=0.4)) == ["food0", "bar0"]
    assert "product0" not in chosen(several(shop_floor=0.5, storefront=0.5) + several(1, product=0.9))
    assert "food0" not in chosen(several(landscape=0.5) + several(1, food=0.9))
    assert chosen(several(menu=0.9) + several(2, food=0.5)) == ["food0", "food1"]


def test_a_site_adds_its_own_mix_and_may_ask_for_what_is_barred():
    mixes = {"Take-away": ["menu", "food"], "tattoo": ["person"], "restaurant": ["inside", "Storefront|terrace"]}
    assert chosen(DINING + OFF, "take away", count=2, mixes=mixes) == ["menu", "food0"]
    assert chosen([*NEVER, photo("both", people=1, overlay=1)], "Tattoo Studio", mixes=mixes) == ["diner", "selfie"]
    assert chosen(DINING, "pizza", count=2, mixes=mixes) == ["dining_room0", "storefront0"]
    assert chosen(DINING, "bar", mixes=mixes) == chosen(DINING, "bar")
    assert chosen(NEVER + OFF, mixes={"default": ["other"]}) == ["thing", "dog"]


def test_a_model_without_subjects_gets_the_rules_as_far_as_its_categories_go():
    photos = as_released(DINING + OFF + NEVER[:1])
    assert chosen(photos, "restaurant", RELEASED) == chosen(DINING, "restaurant")
    assert not {"dog", "menu", "thing", "selfie"} & set(chosen(photos, None, RELEASED, count=50))
    assert chosen(as_released(LODGING + OFF), "hotel", RELEASED)[0] == "bedroom0"
    pets = as_released(several(3, animal=0.8) + several(1, food=0.9))
    assert chosen(pets, None, RELEASED) == chosen(pets, "Pet Store", RELEASED) == ["animal0", "animal1", "animal2"]


@pytest.mark.parametrize("subjects", [(), tuple(SUBJECTS)], ids=["released", "with subjects"])
def test_a_sites_own_categories_take_the_places_that_its_mix_gives_them(subjects):
    model = SimpleNamespace(labels=("beer", "dart_board", "other"), subjects=subjects, duplicate_similarity=0.9)
    shown = {"beer": ("drink", 0.9), "dart_board": ("product", 0.5), "other": ("animal", 0.99)}
    photos = [
        photo(label, quality, category=label, category_probability=0.4, subjects={subject: 1} if subjects else {})
        for label, (subject, quality) in shown.items()
    ]
    assert chosen(photos, "pub", model, mixes={"pub": ["dart_board"]}) == ["dart_board", "beer"]
    assert chosen(photos[:1], None, model) == ["beer"]


def test_one_subject_takes_more_than_half_only_when_no_other_is_left():
    photos = several(bedroom=0.9) + several(2, bathroom=0.5)
    assert chosen(photos, "hotel") == ["bedroom0", "bedroom1", "bedroom2", "bedroom3", "bathroom0", "bathroom1"]


def test_poor_photos_and_then_tiny_ones_fill_what_is_left():
    photos = [photo("tiny", 0.99, size=(320, 240)), photo("poor", 0.05), photo("good", 0.8, "kitchen")]
    assert chosen(photos, "restaurant") == ["good", "poor", "tiny"]
    assert chosen(photos, "restaurant", count=2) == ["good", "poor"]
    assert "street" not in chosen([*DINING[:8], photo("street", 0.1, "storefront")], "restaurant")


def test_a_listing_of_tiny_photos_still_gets_its_mix():
    tiny = [photo(one.id, one.judgement.quality, one.subject, size=(200, 200)) for one in DINING]
    assert chosen(tiny, "restaurant") == chosen(DINING, "restaurant")


def test_near_duplicates_never_share_the_covers_even_with_places_to_spare():
    burst = [photo(f"burst{n:03}", 0.9, "drink" if n % 2 else "food", vector=SAME) for n in range(200)]
    assert chosen([*burst, photo("other", 0.5)], "restaurant") == ["burst000", "other"]


def test_one_photographer_does_not_take_over():
    keen = [photo(f"keen{n:02}", 0.9, user="keen") for n in range(30)]
    others = [photo(f"guest{n}", 0.6, user=f"guest{n}") for n in range(5)]
    assert chosen(keen + others) == ["keen00", "keen01", "guest0", "guest1", "guest2", "guest3"]
    rival = [photo(f"rival{n}", 0.6, user="rival") for n in range(5)]
    assert chosen(keen + rival) == ["keen00", "keen01", "keen02", "rival0", "rival1", "rival2"]


def test_a_sole_photographer_still_gets_the_mix():
    alone = [photo(one.id, one.judgement.quality, one.subject, user="owner") for one in DINING]
    assert chosen(alone, "restaurant") == chosen(DINING, "restaurant")


def test_a_pin_comes_first_and_uses_its_place_in_the_mix():
    photos = [*DINING, photo("pin", 0.01, pinned=True)]
    assert chosen(photos, "restaurant") == ["pin", "dining_room0", "food0", "food1", "drink0", "storefront0"]


def test_votes_break_a_near_tie_but_cannot_lock_a_photo_in():
    viral = photo("viral", 0.6, votes=10**9)
    assert chosen([viral, photo("near", 0.62), photo("better", 0.7)]) == ["better", "viral", "near"]


def test_every_photo_says_why_it_is_a_cover_or_none():
    keen = [photo(f"keen{n}", 0.9 - n / 100, user="keen", vector=SAME if n < 2 else None) for n in range(4)]
    rest = [photo("tiny", size=(99, 99)), photo("logo", logo=1), photo("odd", subjects={"food": 0.4, "other": 0.3})]
    said = reasons(keen + DINING + NEVER + OFF + rest, "restaurant")
    expected = {
        "keen0": "Leads with 'food', for the restaurant mix",
        "food0": "Shows 'food', for the restaurant mix",
        "keen1": "near-duplicate of cover 1",
        "keen3": "photographer already has 2",
        "food1": "'food' has 3 of the places",
        "storefront1": "scores at least as high",
        "diner": "People",
        "receipt": "document",
        "perhaps a chat": "screenshot",
        "meme": "Text",
        "dog": "'animal', does not suit the restaurant mix",
        "tiny": "tiny",
        "logo": "logo",
        "odd": "not sure",
    }
    assert {name: said[name] for name, text in expected.items() if text not in said[name]} == {}


ANY_PHOTO = st.fixed_dictionaries(
    {"quality": st.floats(0, 1), "subject": st.sampled_from([*SUBJECTS, *["food", "bar", "bedroom"] * 8])},
    optional={
        "user": st.sampled_from("ab"),
        "vector": st.just(SAME),
        "people": st.floats(0, 0.4),
        "size": st.just((200, 200)),
        "pinned": st.sampled_from([False] * 5 + [True]),
    },
)


@given(st.lists(ANY_PHOTO, max_size=25), st.sampled_from([None, "bar", "hotel"]), st.randoms())
def test_any_listing_gets_the_same_covers_in_any_order_and_no_photo_is_overlooked(signals, business_type, random):
    photos = [photo(str(n), **given) for n, given in enumerate(signals)]
    covers = chosen(photos, business_type)
    assert chosen(random.sample(photos, len(photos)), business_type) == covers
    assert not [one for one in photos if one.id in covers and one.bars and not one.pinned]
    assert not [said for said in reasons(photos, business_type).values() if "considered" in said or "again" in said]


@pytest.mark.parametrize(("signals", "most"), [({}, 10), ({"vector": SAME}, DEPTH)])
def test_only_the_top_of_a_list_is_read(signals, most):
    read = []

    def ranked():
        for n in range(100_000):
            read.append(n)
            yield photo(f"{n:06}", 0.9, **signals)

    assert choose_from_ranked([], {"food": ranked()}, rules_for([], "restaurant"))
    assert len(read) <= most
