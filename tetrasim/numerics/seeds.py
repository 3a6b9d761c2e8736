"""Randomness that depends only on the seed, the utterance and what it is for."""

import hashlib
import operator
from collections.abc import Callable, Iterable

import numpy as np

_WORDS = np.dtype("<u4")


def hash_samples(blocks: Iterable[np.ndarray]) -> str:
    """The key of an utterance that has no id."""
    digest = hashlib.sha256()
    for block in blocks:
        digest.update(np.ascontiguousarray(block).data)
    return digest.hexdigest()


class Seeds:
    """The random numbers of one copy of one utterance.

    Each purpose has its own stream, so adding a stage or a drawn field leaves the others alone.
    `key` may be a function, which is called only if something random is needed.
    """

    def __init__(
        self, seed: int, key: str | Callable[[], str], copy: int = 0, speaker: object = None
    ) -> None:
        self._seed, self._copy = operator.index(seed), operator.index(copy)
        self._prefix = f"{self._seed}\0{self._copy}\0"
        self._key, self._speaker = key, speaker

    def of_speaker(self) -> "Seeds":
        """What all of the speaker's utterances share. Without a speaker, the utterance is its own."""
        if self._speaker is None or self._speaker == "":
            return self
        return Seeds(self._seed, f"speaker\0{self._speaker}", self._copy)

    def _bits(self, purpose: str) -> bytes:
        if callable(self._key):
            self._key = self._key()
        text = f"{self._prefix}{purpose}\0{self._key}".encode("utf-8", "surrogatepass")
        return hashlib.blake2b(text, digest_size=16).digest()

    def fraction(self, purpose: str) -> float:
        """One number, uniform in [0, 1)."""
        return (int.from_bytes(self._bits(purpose), "little") >> 75) / 2**53

    def generator(self, purpose: str) -> "np.random.Generator":
        """A generator for many numbers."""
        return np.random.Generator(np.random.PCG64(np.frombuffer(self._bits(purpose), _WORDS)))
