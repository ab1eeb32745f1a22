"""A name as words, and a word as the hashed terms that the linear models weigh."""

import html
import re
import unicodedata
from functools import lru_cache
from zlib import crc32

MAX_WORDS = 48
BUCKETS = 1 << 18
YEAR, NUMBER, ORDINAL = "2020", "7", "7th"

_SAME_SIGN = str.maketrans("’‘`´“”–—|•·", "''''\"\"-----")
_ACCENTS = re.compile("[\u0300-\u036f]")
_WORD = re.compile(r"[^\W_]{1,30}(?:'[^\W_]{1,2}\b)?|[@:&!?+/(\"#$]|(?<!\w)-|-(?!\w)")


def fold(text: str) -> str:
    """Without case, accents or typographic signs: many registers write names in capitals, so case says nothing."""
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", html.unescape(text).translate(_SAME_SIGN))).casefold()


def split(text: str) -> list[str]:
    return _WORD.findall(fold(text))[:MAX_WORDS]


def generalise(word: str) -> str:
    """One stand-in for every year, ordinal and number, so that next year's events look like this year's."""
    if not word[0].isdigit():
        return word
    if word.isdigit():
        return YEAR if re.fullmatch(r"20[0-4]\d", word) else NUMBER * min(len(word), 3)
    return ORDINAL if re.fullmatch(r"\d+(st|nd|rd|th)", word) else word


def bucket(term: str) -> int:
    return crc32(term.encode(errors="replace")) % BUCKETS


@lru_cache(maxsize=20_000)
def spelling_buckets(word: str) -> tuple[int, ...]:
    """The word itself, then its runs of three to five characters."""
    padded = f" {word} "
    runs = (padded[start : start + size] for size in (3, 4, 5) for start in range(len(padded) - size + 1))
    return (bucket(f"={word}"), *map(bucket, runs))


def context_buckets(words: list[str]) -> list[tuple[int, int]]:
    """For each word, its pairs with the words before and after. A name's ends count as words."""
    padded = ["^", *words, "$$"]
    return [(bucket(f"{padded[i]}<{word}"), bucket(f"{word}>{padded[i + 2]}")) for i, word in enumerate(words)]


def family(name: str) -> str:
    """Names that share their first two words, such as a chain's or a series', must share a fold."""
    return " ".join(re.findall(r"[^\W_]+", fold(name))[:2])


class WordPieces:
    """Cuts a word into the longest pieces of a WordPiece vocabulary, in which "##" marks a continuation."""

    def __init__(self, vocabulary: list[str]) -> None:
        self.index = {piece: number for number, piece in enumerate(vocabulary)}
        self.start, self.end, self.unknown = (self.index[mark] for mark in ("[CLS]", "[SEP]", "[UNK]"))
        self.cut = lru_cache(maxsize=20_000)(self._cut)

    def _cut(self, word: str) -> tuple[int, ...]:
        word, possessive = word.removesuffix("'s").replace("'", ""), word.endswith("'s")
        pieces, mark = [], ""
        while word:
            size = next((size for size in range(len(word), 0, -1) if mark + word[:size] in self.index), 0)
            if not size:
                return (self.unknown,)
            pieces.append(self.index[mark + word[:size]])
            word, mark = word[size:], "##"
        return (*pieces, self.index["'"]) if possessive else tuple(pieces)

    def encode(self, words: list[str]) -> tuple[list[int], list[int]]:
        """A name's pieces between its two marks, and the position of the word that each belongs to."""
        pieces, owners = [self.start], [0]
        for position, word in enumerate(words):
            cut = self.cut(word)
            pieces += cut
            owners += [position] * len(cut)
        return [*pieces, self.end], [*owners, owners[-1]]
