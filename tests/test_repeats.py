"""Intervals over training seeds, and errors that are capped."""

import numpy as np
import pytest

from tetrasim import score
from tetrasim.experiments.repeats import Repeated

SAID = {f"{n}": "a b c d e f g h i j" for n in range(50)}


def with_errors(count):
    """The same in each utterance, so that drawing utterances changes nothing."""
    return score(SAID, {name: text[2 * count :] for name, text in SAID.items()})


def test_the_spread_between_seeds_is_the_standard_error_of_their_mean():
    parts = [with_errors(count) for count in (1, 2, 6)]
    repeated = Repeated.of(parts, "these")
    assert repeated.wer == 30 and Repeated.of(parts).interval() == (30, 30)
    assert repeated.resampled().std() == pytest.approx(
        np.std([10, 20, 60], ddof=1) / 3**0.5, rel=0.05
    )
    assert repeated.against(Repeated.of(parts, "these")) == (0, 0, 0)
    assert repeated.against(Repeated.of(parts, "others"))[2] > 30


def test_a_loop_counts_no_more_than_the_words_of_its_utterance():
    looped = score({"1": "a b", "2": "c d"}, {"1": "a " + "x " * 50, "2": "c d d"})
    assert (looped.errors, looped.capped().errors) == (51, 3)
