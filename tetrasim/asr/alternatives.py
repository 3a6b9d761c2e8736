"""Aligning texts that have alternatives and optional words, at the costs of NIST's sclite."""

import re
from collections.abc import Callable

import numpy as np

from tetrasim.asr.words import Marked, without_tags
from tetrasim.errors import TranscriptError
from tetrasim.numerics.jit import kernel, step

MAX_CELLS = 250_000_000  # words of the reference times words of the hypothesis

_SUBSTITUTION, _GAP, _OPTIONAL_GAP, _EMPTY_GAP = 4000, 3000, 2000, 1  # sclite's, in thousandths
_JOIN, _EMPTY = -1, -2  # in place of a word
_WORD, _BEFORE, _OTHER_BEFORE, _COST = range(4)  # a node's columns
_PIECE = re.compile(r"[{}]|[^\s{}]+")
_NOTE = re.compile(r"(?<!\\);.*")  # sclite passes what follows a semicolon through


class Lattice:
    """A text as nodes in order, from one start to one end.

    A node is a word after another node, or else joins two, where alternatives meet again.
    """

    def __init__(self, text: str, split: Callable[[str], list[str]], ids: dict[str, int]) -> None:
        self._split, self._ids = split, ids
        self.nodes = [(_JOIN, -1, -1, 0)]
        self._last = 0
        if isinstance(text, Marked):
            self._parse(text)
        else:
            self._add_words(text, _GAP)

    def _add(self, word: int, cost: int, other: int = -1) -> None:
        self.nodes.append((word, self._last, other, cost))
        self._last = len(self.nodes) - 1

    def _add_words(self, text: str, cost: int) -> None:
        for word in self._split(text):
            self._add(self._ids.setdefault(word, len(self._ids)), cost)

    def _parse(self, text: str) -> None:
        opened: list[
            list[int]
        ] = []  # for each open brace: the node before it, then each end so far
        pieces = _PIECE.findall(without_tags(text))[::-1]
        while pieces:
            piece = pieces.pop()
            if opened and "/" in piece and piece != "/":
                pieces += filter(None, reversed(piece.partition("/")))
            elif piece == "{":
                opened.append([self._last])
            elif piece == "/" and opened:
                opened[-1].append(self._last)
                self._last = opened[-1][0]
            elif piece == "}":
                if not opened:
                    raise TranscriptError("a } closes no {")
                _, *ends = [*opened.pop(), self._last]
                self._last = ends[0]
                for end in ends[1:]:
                    self._add(_JOIN, 0, end)
            elif piece == "@":
                self._add(_EMPTY, _EMPTY_GAP)
            elif (word := _NOTE.sub("", piece).replace("\\;", "")).startswith("(") and word[
                -1
            ] == ")":
                self._add_words(word[1:-1], _OPTIONAL_GAP)
            else:
                self._add_words(word, _GAP)
        if opened:
            raise TranscriptError("a { is not closed")


@step
def _best_move(
    said: np.ndarray, heard: np.ndarray, costs: np.ndarray, i: int, j: int
) -> tuple[int, int, int]:
    """The least cost of reaching nodes i and j, and the nodes that it comes from."""
    if i and said[i, _WORD] == _JOIN:
        a, b = said[i, _BEFORE], said[i, _OTHER_BEFORE]
        return (costs[a, j], a, j) if costs[a, j] <= costs[b, j] else (costs[b, j], b, j)
    if j and heard[j, _WORD] == _JOIN:
        a, b = heard[j, _BEFORE], heard[j, _OTHER_BEFORE]
        return (costs[i, a], i, a) if costs[i, a] <= costs[i, b] else (costs[i, b], i, b)
    # Of equal costs sclite takes a pair of words first, then an insertion, then a deletion.
    up, left = said[i, _BEFORE], heard[j, _BEFORE]
    best, from_i, from_j = 1 << 40, 0, 0
    if said[i, _WORD] >= 0 and heard[j, _WORD] >= 0:
        differ = said[i, _WORD] != heard[j, _WORD]
        best, from_i, from_j = costs[up, left] + _SUBSTITUTION * differ, up, left
    if j and costs[i, left] + heard[j, _COST] < best:
        best, from_i, from_j = costs[i, left] + heard[j, _COST], i, left
    if i and costs[up, j] + said[i, _COST] < best:
        best, from_i, from_j = costs[up, j] + said[i, _COST], up, j
    return best, from_i, from_j


@kernel
def _align(said: np.ndarray, heard: np.ndarray, costs: np.ndarray, path: np.ndarray) -> int:
    """Fill `path`, from the end back, with the node that each move takes on each side, or 0."""
    for i in range(len(said)):
        for j in range(len(heard)):
            costs[i, j] = _best_move(said, heard, costs, i, j)[0] if i or j else 0
    i, j, moves = len(said) - 1, len(heard) - 1, 0
    while i or j:
        _, from_i, from_j = _best_move(said, heard, costs, i, j)
        path[moves, 0], path[moves, 1] = i * (from_i != i), j * (from_j != j)
        i, j, moves = from_i, from_j, moves + 1
    return moves


def align(
    reference: str, hypothesis: str, split: Callable[[str], list[str]]
) -> tuple[int, list[tuple[str, str]]]:
    """The words of the reference as it is best read, and the errors as (said, heard).

    As with ``sclite -D``, an optional word that only one side has counts as a right one.
    """
    ids: dict[str, int] = {}
    said, heard = (Lattice(text, split, ids).nodes for text in (reference, hypothesis))
    if len(said) * len(heard) > MAX_CELLS:
        raise TranscriptError(
            f"{len(said):,} words with alternatives are too many at once; segment them"
        )
    path = np.empty((len(said) + len(heard), 2), np.int64)
    costs = np.empty((len(said), len(heard)), np.int32)
    moves = _align(np.array(said, np.int64), np.array(heard, np.int64), costs, path)
    spellings, words, errors = [*ids, "", ""], 0, []  # _EMPTY and _JOIN index the last two
    for i, j in path[:moves][::-1].tolist():
        ours, theirs = spellings[said[i][_WORD]], spellings[heard[j][_WORD]]
        forgiven = not (ours and theirs) and _OPTIONAL_GAP in (said[i][_COST], heard[j][_COST])
        words += bool(ours) or forgiven
        if ours != theirs and not forgiven:
            errors.append((ours, theirs))
    return words, errors
