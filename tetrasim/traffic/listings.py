"""What says what is in the logs: a manifest, STM, RTTM, Lhotse's cuts, and windows for Whisper."""

import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tetrasim.corpus.lhotse import new_recording
from tetrasim.corpus.listing import Output
from tetrasim.storage.text import one_word
from tetrasim.traffic.script import Log, Turn

Row = dict[str, Any]
WINDOW_SECONDS = 30  # specified, as is the step of its time stamps: what Whisper hears at once
_STAMPS = 50  # in a second
_MARGIN_SECONDS = 0.5  # of a window, before its first key press and after its last release


class Written(NamedTuple):
    """A log's file, and the turns that are in it, each with what was drawn and what happened."""

    log: Log
    output: Output
    turns: list[tuple[Turn, Row]]

    @property
    def spoken(self) -> list[Turn]:
        return [turn for turn, _ in self.turns if turn.speech.pieces]


def _seconds(turn: Turn) -> float:
    return round(turn.end - turn.start, 6)


def is_untranscribed(turn: Turn) -> bool:
    """Its empty text must not be taken to mean that nobody speaks."""
    return bool(turn.speech.pieces) and not turn.speech.text


def manifest_rows(written: Written) -> Iterator[Row]:
    """A row for each turn. Its times are those of the speech, and `keyed` those of the transmission."""
    for turn, facts in written.turns:
        row: Row = {"id": turn.id, "audio_filepath": written.output.path}
        row |= {"offset": turn.start, "duration": _seconds(turn), "text": turn.speech.text}
        row |= {"speaker": turn.speaker, "keyed": [turn.press, turn.release]}
        row |= {
            "sources": [piece.source for piece in turn.speech.pieces],
            "cut_words": turn.cut_words,
        }
        yield row | facts | {"drawn": facts["drawn"] | written.output.drawn}


def stm_lines(written: Written) -> Iterator[str]:
    """With a label, or a text that begins with a tag would be taken for one."""
    for turn, _ in written.turns:
        who = f"{written.log.key} 1 {one_word(str(turn.speaker))}"
        text = "IGNORE_TIME_SEGMENT_IN_SCORING" if is_untranscribed(turn) else turn.speech.text
        yield f"{who} {turn.start:.3f} {turn.end:.3f} <o> {text}".rstrip()


def rttm_lines(written: Written) -> Iterator[str]:
    for turn in written.spoken:
        when = f"{written.log.key} 1 {turn.start:.3f} {_seconds(turn):.3f}"
        yield f"SPEAKER {when} <NA> <NA> {one_word(str(turn.speaker))} <NA> <NA>"


def _supervision(turn: Turn, recording: str) -> Row:
    row: Row = {"id": turn.id, "recording_id": recording, "start": turn.start, "channel": 0}
    row |= {"duration": _seconds(turn), "text": turn.speech.text, "speaker": str(turn.speaker)}
    if words := turn.speech.words:
        shift = turn.start - turn.speech.pieces[0].start
        items = [[w.text, round(w.start + shift, 4), round(w.end - w.start, 4)] for w in words]
        row["alignment"] = {"word": items}
    return row


def cut_rows(written: Written, root: Path) -> Iterator[Row]:
    """One cut for the log, with a supervision for each turn that has speech."""
    key, output = written.log.key, written.output
    row: Row = {"id": key, "start": 0, "duration": output.duration, "channel": 0}
    row["supervisions"] = [_supervision(turn, key) for turn in written.spoken]
    yield row | {"recording": new_recording(key, [0], (output,), root), "type": "MonoCut"}


def fits_a_window(turn: Turn) -> bool:
    return turn.release - turn.press <= WINDOW_SECONDS and not is_untranscribed(turn)


def _window_row(name: str, path: str, start: float, end: float, turns: list[Turn]) -> Row:
    segments = [
        {
            "start": math.floor(round((turn.start - start) * _STAMPS, 6)) / _STAMPS,
            "end": math.ceil(round((turn.end - start) * _STAMPS, 6)) / _STAMPS,
            "text": turn.speech.text,
            "speaker": turn.speaker,
        }
        for turn in turns
        if turn.speech.text
    ]
    stamped = "".join("<|{start:.2f}|> {text}<|{end:.2f}|>".format(**s) for s in segments)
    row: Row = {"id": name, "audio_filepath": path, "offset": start}
    row |= {"duration": round(end - start, 6), "text": " ".join(s["text"] for s in segments)}
    return row | {"timestamped": stamped, "segments": segments}


def window_rows(written: Written) -> Iterator[Row]:
    """Whole transmissions, as many as fit. No window has any part of another."""
    turns = [turn for turn, _ in written.turns]
    free_from, count, first = 0.0, 0, 0
    while first < len(turns):
        if not fits_a_window(turns[first]):
            free_from, first = turns[first].release, first + 1
            continue
        earliest = max(turns[first].press - _MARGIN_SECONDS, turns[first].release - WINDOW_SECONDS)
        start, last = round(max(free_from, earliest), 2), first
        for turn in itertools.islice(turns, first + 1, None):
            if turn.release - start > WINDOW_SECONDS or not fits_a_window(turn):
                break
            last += 1
        free_until = turns[last + 1].press if last + 1 < len(turns) else written.output.duration
        end = min(turns[last].release + _MARGIN_SECONDS, free_until, start + WINDOW_SECONDS)
        name = f"{written.log.key}-window{count:03}"
        yield _window_row(name, f"../{written.output.path}", start, end, turns[first : last + 1])
        free_from, count, first = end, count + 1, last + 1
