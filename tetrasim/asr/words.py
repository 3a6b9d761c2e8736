"""The words of a text, as they are compared."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterable

from tetrasim.errors import NotInstalledError

NORMALISERS = ("basic", "sclite", "whisper", "none")

_NOT_A_WORD = re.compile(r"\[[^\[\]]*\]|<(?!\s)[^<>]*>")  # [noise], <unk>, </s>
_APOSTROPHES = "\u2019\u2018\u02bc\u00b4`"
_BLANKS = "\u200b\u266a\u266b"  # a space of no width, and the notes of subtitles
_LETTER = r"[^\s!-@\[-`{-~]"  # by then all other punctuation is gone; marks count as letters
_INITIALS = re.compile(rf"(?<![\w.])(?:{_LETTER}\.)+{_LETTER}(?!{_LETTER})")
# As in Unicode's word boundaries (UAX 29), these belong to the word: don't, 3.5, 1,000.
_IN_A_WORD = rf"(?<={_LETTER})'(?={_LETTER})|(?<=\d)[.,'](?=\d)"
_ASCII_PUNCTUATION = r"!\"#%&()*,./:;?@\[\\\]{}"
_PUNCTUATION = {
    "basic": re.compile(rf"({_IN_A_WORD})|[{_ASCII_PUNCTUATION}'_-]"),
    "sclite": re.compile(rf"({_IN_A_WORD})|[{_ASCII_PUNCTUATION}]"),
}
_ANY_ASCII_PUNCTUATION = re.compile(rf"[{_ASCII_PUNCTUATION}'_-]")
# Scripts that put no spaces between words, and the most letters that their words have on average.
_UNSPACED = (
    (re.compile("[\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]+"), 4),
    (re.compile("[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff]+"), 10),
)


class Marked(str):
    """Text in NIST's notation: ``{ a / b / @ }`` are alternatives, and ``(a)`` is optional."""


class _Plain(dict[int, str]):
    """For `str.translate`: other punctuation than ASCII's becomes a space, and the invisible goes."""

    def __missing__(self, code: int) -> str:
        plain = character = chr(code)
        if character in _APOSTROPHES:
            plain = "'"
        elif character in _BLANKS or (code > 127 and unicodedata.category(character)[0] == "P"):
            plain = " "
        elif unicodedata.category(character) == "Cf":
            plain = ""
        self[code] = plain
        return plain


_PLAIN = _Plain()


def without_tags(text: str) -> str:
    return _NOT_A_WORD.sub(" ", text) if "[" in text or "<" in text else text


def _folded(text: str, turkic: bool) -> str:
    if text.isascii() and not turkic:
        return text.lower().replace("`", "'")
    text = unicodedata.normalize("NFKC", text.translate(_PLAIN)).replace("\u0130", "i")
    text = text.replace("I", "\u0131") if turkic else text
    return unicodedata.normalize("NFC", text.casefold()).translate(_PLAIN)


@functools.cache
def _whispers_normaliser() -> Callable[[str], str]:
    try:
        from whisper_normalizer.english import EnglishTextNormalizer
    except ImportError:
        raise NotInstalledError("Whisper's rules need `pip install whisper-normalizer`") from None
    return EnglishTextNormalizer()


def words_of(text: str, normalise: str = "basic", *, turkic: bool = False) -> list[str]:
    """Unless `normalise` is ``none``, without letter case and punctuation, in any script.

    ``sclite`` keeps hyphens and apostrophes, and ``whisper`` also unifies English numbers and
    spellings. With `turkic`, I is the capital of the dotless i.

    >>> words_of("[noise] U.S. unit two-one isn't at 3.5, over!")
    ['us', 'unit', 'two', 'one', "isn't", 'at', '3.5', 'over']
    """
    if normalise == "whisper":
        return _whispers_normaliser()(text).split()
    text = without_tags(text)
    if normalise == "none":
        return text.split()
    text = _folded(text, turkic)
    if not _ANY_ASCII_PUNCTUATION.search(text):
        return text.split()
    text = _INITIALS.sub(lambda initials: initials[0].replace(".", ""), text).replace(".'s", "'s")
    words = _PUNCTUATION[normalise].sub(lambda found: found[1] or " ", text).split()
    if normalise == "sclite":
        quoted = (word[1:-1] if word[0] == word[-1] == "'" else word for word in words)
        return [word for word in quoted if word.strip("'_-")]
    return words


def lacks_spaces(texts: Iterable[str]) -> bool:
    """Whether texts are mostly in a script such as Chinese or Thai, and are not cut into words."""
    lines = [text for text in texts if text]
    if all(map(str.isascii, lines)):
        return False
    whole = " ".join(lines)
    for script, longest_mean in _UNSPACED:
        runs = script.findall(whole)
        letters = sum(map(len, runs))
        if 2 * letters > sum(map(str.isalpha, whole)):
            is_cut = any(len(line.split()) > 1 for line in lines)
            return letters > longest_mean * len(runs) or (not is_cut and letters > 2 * len(runs))
    return False
