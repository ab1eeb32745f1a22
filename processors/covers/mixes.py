"""Which subjects suit a listing, and which get its places: from its type of business, or else from its own photos."""

import math
import re
import tomllib
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from importlib.resources import files

from processors.covers.candidates import BARRED, CoverModel, cover_labels
from processors.errors import InputError
from processors.judgement import CATEGORIES
from processors.settings import CoverSettings
from processors.subjects import SUBJECTS

Labels = frozenset[str]

_THINGS = ("animal", "product", "vehicle", "graphic", "other")
_SHOP = ("shop floor", "storefront", "product")
_OWN_PHOTOS = "the mix that the listing's photos suggest"


@dataclass(frozen=True)
class Mix:
    title: str
    places: tuple[Labels, ...]
    """What may take each place. The first leads."""
    also: Labels

    @cached_property
    def suits(self) -> Labels:
        return self.also.union(*self.places)

    @cached_property
    def shares(self) -> dict[str, float]:
        """Roughly what share of such a business's photos has each label."""
        shares = {label: 0.2 / len(self.suits) for label in self.suits}
        for place in self.places:
            shares |= {label: shares[label] + 0.8 / len(place) / len(self.places) for label in place}
        return shares

    def likelihood(self, counts: Mapping[str, int]) -> float:
        return sum(count * math.log(self.shares.get(label, 0) + 0.003) for label, count in counts.items())


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item]


_TABLE: dict[str, dict[str, str]] = tomllib.loads((files(__package__) / "mixes.toml").read_text("utf-8"))


def _words(text: str) -> tuple[str, ...]:
    """Without case, accents, "and" or an English plural. "BedAndBreakfast" has two."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    words = re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", plain).casefold())
    return tuple(re.sub("(?<=[cs]h)es$|(?<=..)s$", "", re.sub("ies?$", "y", word)) for word in words if word != "and")


@cache
def _keywords() -> dict[tuple[str, ...], tuple[int, str]]:
    """Each phrase with its strength, and the mix that it names."""
    return {
        _words(phrase): (strength, name)
        for name, row in _TABLE.items()
        for strength, phrases in enumerate((row.get("vague", ""), row["types"]))
        for phrase in _items(phrases)
    }


@lru_cache(maxsize=4096)
def mix_names(business_type: str, own: tuple[str, ...] = ()) -> tuple[str | None, str | None]:
    """The built-in mix that a type names, and the one among a site's `own`.

    In a list of types, the first that is known decides. Within one, the last word does, as in "hotel restaurant".
    """

    def named(keywords: Mapping[tuple[str, ...], tuple[int, str]]) -> str | None:
        for words in map(_words, re.split(r"[,;|/>]", business_type)):
            spans = ((end, words[start:end]) for end in range(len(words) + 1) for start in range(max(end - 4, 0), end))
            if found := [(keywords[span][0], end, len(span), span) for end, span in spans if span in keywords]:
                return keywords[max(found)[-1]][1]
        return None

    built_in, sites = named(_keywords()), {_words(name): name for name in own}
    # A site's name is as strong as the built-in word that it replaces, so its "bar" does not take sushi bars.
    merged = _keywords() | {words: (_keywords().get(words, (2, ""))[0], name) for words, name in sites.items()}
    exact = next((name for words, name in sites.items() if "".join(words) == "".join(_words(business_type))), None)
    best = exact or named(merged)
    return built_in, sites.get(_words(best or "default"))


def _known(names: Collection[str], labels: Collection[str]) -> Labels:
    """The model's labels for some subjects. One that it cannot tell stands for its category, unless that is `other`."""
    categories = {SUBJECTS[name] for name in names if name not in labels} - {"other"}
    return frozenset({*names, *categories}).intersection(labels)


def _mix(title: str, places: list[str], also: list[str], labels: Collection[str]) -> Mix:
    # Where things lead, a model with no subjects must make do with `other`, although people are there too.
    if (lead := places[0]) in _THINGS and lead not in labels:
        places = ["other" if place == lead else place for place in places]
    known = (_known(place.split("|"), labels) for place in places)
    return Mix(title, tuple(filter(None, known)), _known(also, labels))


@lru_cache(maxsize=256)
def _built_in(name: str, labels: tuple[str, ...]) -> Mix:
    row = _TABLE[name]
    return _mix(f"the {name.replace('_', ' ')} mix", _items(row["places"]), _items(row["also"]), labels)


def _suggested(counts: Mapping[str, int], model: CoverModel, labels: tuple[str, ...]) -> Mix:
    """Things, if one kind prevails. Otherwise the kind of business that would most likely have these photos."""
    shown = {label: counts[label] for label in model.subjects or labels if counts.get(label) and label not in BARRED}
    total, commonest = sum(shown.values()), max(shown, key=shown.__getitem__, default="")
    count, rivals = shown.get(commonest, 0), sum(shown[label] for label in shown.keys() - {commonest, *_SHOP})
    frequent = [label for label in shown if shown[label] >= max(2, total / 5) and label != "menu"]
    # Without subjects, `other` also holds every selfie and receipt.
    if (
        commonest in _THINGS
        and count > rivals
        and count >= min(total, max(2, total * (0.33 if model.subjects else 0.6)))
    ):
        places = [commonest, "shop floor", commonest, "storefront", commonest, commonest]
        return _mix(_OWN_PHOTOS, places, frequent, labels)
    telling = {label: shown[label] for label in shown if label not in _THINGS or label == "product"}
    mixes = (_built_in(name, labels) for name, row in _TABLE.items() if _items(row["places"])[0] not in _THINGS)
    likeliest = max(mixes, key=lambda mix: mix.likelihood(telling))
    # A shop's mix has places for products, which a stray one must not take on the strength of a guess.
    strays = set(_THINGS).difference(frequent)
    return Mix(_OWN_PHOTOS, tuple(place for place in likeliest.places if not place & strays), likeliest.also - strays)


def _named_labels(name: str, labels: Collection[str]) -> Labels:
    """The model's labels for a place in a site's mix: a subject, a category, or several with `|` between."""
    found: set[str] = set()
    for part in name.split("|"):
        subject = part.strip().casefold().replace("_", " ")
        if subject in CATEGORIES:
            found |= {subject, *(one for one in SUBJECTS if SUBJECTS[one] == subject and one not in BARRED)}
        else:
            found.add(next((one for one in (part, subject) if one in labels), SUBJECTS.get(subject, "")))
    return frozenset(found).intersection(labels)


def check_mixes(settings: CoverSettings, model: CoverModel) -> None:
    """Refuse a place that no photo could ever take."""
    for name, places in settings.mixes.items():
        for part in "|".join(places).split("|"):
            if not (_named_labels(part, cover_labels(model)) or _named_labels(part, (*SUBJECTS, *BARRED))):
                raise InputError(f"covers.mixes.{name}: {part!r} is no subject, and no category of this model.")


def listing_mix(
    business_type: str | None, counts: Mapping[str, int], settings: CoverSettings, model: CoverModel
) -> Mix:
    """`counts` says how many of the listing's photos have each label."""
    labels = cover_labels(model)
    built_in, own = mix_names(business_type or "", tuple(settings.mixes))
    mix = _built_in(built_in, labels) if built_in else _suggested(counts, model, labels)
    # Nothing is known against a site's own categories, if they are all that its model tells.
    also = frozenset(label for label in labels if not (model.subjects or label in CATEGORIES or label in BARRED))
    if own:
        places = tuple(_named_labels(name, labels) for name in settings.mixes[own])
        return Mix(f"the {own.replace('_', ' ')} mix", places, mix.suits | also)
    return Mix(mix.title, mix.places, mix.also | also) if also else mix
