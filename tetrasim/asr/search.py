"""Viterbi search through chains of HMM states, joined by a grammar.

Each pronunciation is a left-to-right chain that ends in optional silence. A state keeps only its
best history, so the search is exact for a bigram and an approximation beyond.
"""

import collections
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tetrasim.asr.language_model import END, START, Ngram, NgramModel
from tetrasim.numerics.jit import kernel, step

_IMPOSSIBLE = -1e30
_NONE = -1


class Grammar(NamedTuple):
    """Contexts with arcs for words. Context 0 is the start, and the last word ends the utterance."""

    first_arcs: np.ndarray  # of each context, and then their number
    words: np.ndarray
    scores: np.ndarray
    targets: np.ndarray
    back_offs: np.ndarray  # the context that has the other words, or _NONE
    back_off_scores: np.ndarray


def sentence_grammar(length: int) -> Grammar:
    """Words 0 to `length` - 1, in that order."""
    places, free = np.arange(length + 1), np.zeros(length + 1)
    return Grammar(
        np.arange(length + 2), places, free, places + 1, np.full(length + 1, _NONE), free
    )


def ngram_grammar(
    model: NgramModel, words: Sequence[str], weight: float, penalty: float
) -> Grammar:
    """An n-gram model over some of its words. Scores are `weight` ln(p), less `penalty` a word."""
    numbers = {word: i for i, word in enumerate([*words, END])}
    order = max(map(len, model))
    arcs = collections.defaultdict[Ngram, list[Ngram]](list, {(START,): [], (): []})
    for ngram in model:
        if ngram[-1] in numbers and all(word in numbers or word == START for word in ngram):
            arcs[ngram[:-1]].append(ngram)
            if len(ngram) < order:
                arcs.setdefault(ngram, [])
    if (END,) not in model:
        arcs[()].append((END,))
    contexts = {context: i for i, context in enumerate(arcs)}

    def longest(history: Ngram) -> int:
        return contexts[history] if history in contexts else longest(history[1:])

    listed = [ngram for own in arcs.values() for ngram in own]
    scale = weight * math.log(10)
    return Grammar(
        np.cumsum([0, *map(len, arcs.values())]),
        np.array([numbers[ngram[-1]] for ngram in listed]),
        np.array([scale * model.get(g, (0, 0))[0] - penalty * (g[-1] != END) for g in listed]),
        np.array([longest(ngram) for ngram in listed]),
        np.array([longest(context[1:]) if context else _NONE for context in arcs]),
        np.array([scale * model.get(context, (0, 0))[1] for context in arcs]),
    )


class Network(NamedTuple):
    """All chains, one after the other. Chain 0 is the silence that may begin an utterance."""

    emitters: np.ndarray  # each state's row of the acoustic scores
    stay: np.ndarray  # log probabilities
    leave: np.ndarray
    starts: np.ndarray  # of each chain, and then the number of states
    words: np.ndarray  # of each chain
    pause: int  # the states of silence at the end of each


def network(
    chains: Sequence[tuple[int, Sequence[int]]], silence: Sequence[int], stay: np.ndarray
) -> Network:
    """From (word, its states) and each state's probability of staying."""
    states = [silence, *([*own, *silence] for _, own in chains)]
    emitters = np.concatenate(states)
    words = np.array([_NONE, *(word for word, _ in chains)])
    starts = np.cumsum([0, *map(len, states)])
    return Network(
        emitters, np.log(stay[emitters]), np.log1p(-stay[emitters]), starts, words, len(silence)
    )


@step
def _follow_arcs(
    grammar: tuple,
    context: int,
    score: float,
    ending: int,
    entries: np.ndarray,
    origins: np.ndarray,
) -> None:
    """Offer each word the way in from one word ending. `origins` is (ending, context, last offer)."""
    first_arcs, words, scores, targets, back_offs, back_off_scores = grammar
    while context != _NONE:
        for arc in range(first_arcs[context], first_arcs[context + 1]):
            word = words[arc]
            if origins[word, 2] != ending:  # a longer context has not spoken for this word
                origins[word, 2] = ending
                if score + scores[arc] > entries[word]:
                    entries[word] = score + scores[arc]
                    origins[word, 0] = ending
                    origins[word, 1] = targets[arc]
        score, context = score + back_off_scores[context], back_offs[context]


@kernel
def _search(
    acoustic: np.ndarray,
    net: tuple,
    grammar: tuple,
    tokens: np.ndarray,
    histories: np.ndarray,
    entries: np.ndarray,
    origins: np.ndarray,
    best: np.ndarray,
    endings: np.ndarray,
    advanced: np.ndarray,
) -> int:
    """Return the last word ending of the best path, or _NONE.

    A state's token is its score, and its history the word ending before it and its context.
    `endings` (frames, kept, 2) gets the last state and the ending before; `best` their scores.
    """
    emitters, stay, leave, starts, chain_words, pause = net
    kept = endings.shape[1]
    _follow_arcs(grammar, 0, 0.0, _NONE, entries, origins)
    for t in range(len(acoustic)):
        scores, own = acoustic[t], endings[t]
        for k in range(kept):
            best[k] = _IMPOSSIBLE
        for chain in range(len(chain_words)):
            first = starts[chain]
            last = starts[chain + 1] - 1
            word = chain_words[chain]
            for s in range(last, first - 1, -1):
                if s > first:
                    arriving = tokens[s - 1] + leave[s - 1]
                    ending = histories[s - 1, 0]
                    context = histories[s - 1, 1]
                elif chain:
                    arriving = entries[word]
                    ending = origins[word, 0]
                    context = origins[word, 1]
                else:
                    arriving, ending, context = _IMPOSSIBLE if t else 0.0, _NONE, 0
                staying = tokens[s] + stay[s]
                moves = arriving > staying
                tokens[s] = max(arriving, staying) + scores[emitters[s]]
                histories[s, 0] = ending if moves else histories[s, 0]
                histories[s, 1] = context if moves else histories[s, 1]
                if len(advanced):
                    advanced[t, s] = moves

            # Keep the best word endings, in order.
            s = (
                last - pause
                if chain and tokens[last - pause] + leave[last - pause] > tokens[last] + leave[last]
                else last
            )
            k = kept
            while k and tokens[s] + leave[s] > best[k - 1]:
                k -= 1
                if k + 1 < kept:
                    best[k + 1], own[k + 1, 0], own[k + 1, 1] = best[k], own[k, 0], own[k, 1]
            if k < kept:
                best[k] = tokens[s] + leave[s]
                own[k, 0] = s
                own[k, 1] = histories[s, 0]

        for word in range(len(entries)):
            entries[word] = _IMPOSSIBLE
        for k in range(kept):
            if best[k] > _IMPOSSIBLE / 2:
                _follow_arcs(
                    grammar, histories[own[k, 0], 1], best[k], t * kept + k, entries, origins
                )
    return origins[-1, 0] if entries[-1] > _IMPOSSIBLE / 2 else _NONE


@kernel
def _trace_states(ends: np.ndarray, advanced: np.ndarray, path: np.ndarray) -> None:
    """`ends` is each chain's last (frame, state), in order."""
    for i in range(len(ends)):
        state = ends[i, 1]
        for t in range(ends[i, 0], ends[i - 1, 0] if i else -1, -1):
            path[t] = state
            state -= advanced[t, state]


def _best_path(
    acoustic: np.ndarray, net: Network, grammar: Grammar, kept: int, advanced: np.ndarray
) -> np.ndarray:
    states, words = len(net.emitters), int(grammar.words.max()) + 1
    endings = np.empty((len(acoustic), kept, 2), np.int32)
    by_state = np.full(states, _IMPOSSIBLE), np.zeros((states, 2), np.int64)
    by_word = np.full(words, _IMPOSSIBLE), np.full((words, 3), _NONE - 1)
    ending = _search(
        np.ascontiguousarray(acoustic, np.float32),
        tuple(net),
        tuple(grammar),
        *by_state,
        *by_word,
        np.empty(kept),
        endings,
        advanced,
    )
    ends = []
    while ending != _NONE:
        frame, place = divmod(ending, kept)
        state, ending = endings[frame, place].tolist()
        ends.append((frame, state))
    return np.array(ends[::-1], np.int64).reshape(-1, 2)


def best_words(acoustic: np.ndarray, net: Network, grammar: Grammar, kept: int = 12) -> list[int]:
    """The best words for scores (frames, emitters). `kept` word endings go on from each frame."""
    ends = _best_path(acoustic, net, grammar, kept, np.empty((0, 0), np.uint8))
    words = net.words[np.searchsorted(net.starts, ends[:, 1], "right") - 1]
    return words[words != _NONE].tolist()


def best_states(acoustic: np.ndarray, net: Network, grammar: Grammar) -> np.ndarray | None:
    """Each frame's state in the network, or None if there are too few frames for the grammar."""
    advanced = np.empty((len(acoustic), len(net.emitters)), np.uint8)
    ends = _best_path(acoustic, net, grammar, len(net.words), advanced)
    _trace_states(ends, advanced, path := np.empty(len(acoustic), np.int64))
    return path if len(ends) else None
