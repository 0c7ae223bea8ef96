"""A text with parts left out, which keeps their true length however often it is shortened."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

from rpent_nb.sandbox.wire import gap_note, kept_at_each_end

_GAP_NOTE = re.compile(r"\n\[([\d,]{1,20}) characters left out\]\n")
_SHORTEST_CLIPPED = 200  # Characters. No limit is this low, so a shorter text was never clipped.

Piece = str | int
"""Some text, or the number of characters that are left out at that place."""


@dataclass(frozen=True)
class Excerpt:
    """Pieces of a text, and the gaps between them. `str` gives it with a note at each gap."""

    pieces: tuple[Piece, ...]

    @classmethod
    def of(cls, text: str) -> Self:
        """Read a text that `wire.clip` may have shortened.

        That puts its note exactly in the middle. One that is elsewhere is part of the text.
        """
        if len(text) >= _SHORTEST_CLIPPED:
            middle = len(text) // 2
            note = _GAP_NOTE.match(text, max(text.rfind("\n", 0, middle), 0))
            if note and note.start() == len(text) - note.end() and note[1].strip(","):
                left_out = int(note[1].replace(",", ""))
                return cls((text[: note.start()], left_out, text[note.end() :]))
        return cls((text,))

    @classmethod
    def join(cls, separator: str, parts: Iterable[Self]) -> Self:
        """Return the parts that are not empty, with a separator between each two."""
        pieces: list[Piece] = []
        for part in parts:
            if any(part.pieces):
                pieces += [separator, *part.pieces]
        return cls(tuple(pieces[1:]))

    def map(self, change: Callable[[str], str]) -> Self:
        """Return the excerpt with a function applied to each piece of text."""
        return type(self)(tuple(p if isinstance(p, int) else change(p) for p in self.pieces))

    def without_last_newline(self) -> Self:
        """Return the excerpt without the line break that it ends in, if it ends in one."""
        *pieces, last = self.pieces
        return type(self)((*pieces, last if isinstance(last, int) else last.removesuffix("\n")))

    def clip(self, limit: int) -> Self:
        """Return the excerpt in at most `limit` characters, with its middle left out."""
        if len(str(self)) <= limit:
            return self
        kept = kept_at_each_end(limit)
        head = _leading(self.pieces, kept)
        backwards = self.map(lambda text: text[::-1]).pieces[::-1]
        tail = type(self)(_leading(backwards, kept)[::-1]).map(lambda text: text[::-1]).pieces
        left_out = _true_length(self.pieces) - _true_length(head) - _true_length(tail)
        return type(self)((*head, left_out, *tail))

    def centred(self) -> Self:
        """Return an excerpt from `of` with equally long ends again, as `of` expects to read it."""
        match self.pieces:
            case (str(head), int(left_out), str(tail)):
                kept = min(len(head), len(tail))
                left_out += abs(len(head) - len(tail))
                return type(self)((head[:kept], left_out, tail[len(tail) - kept :]))
        return self

    def __str__(self) -> str:
        return "".join(gap_note(p) if isinstance(p, int) else p for p in self.pieces)


def _leading(pieces: Iterable[Piece], room: int) -> tuple[Piece, ...]:
    """Return the first pieces that fit in `room` characters. A gap's note is never split."""
    kept: list[Piece] = []
    for piece in pieces:
        size = len(piece if isinstance(piece, str) else gap_note(piece))
        if size >= room:
            if isinstance(piece, str):
                kept.append(piece[:room])
            break
        kept.append(piece)
        room -= size
    return tuple(kept)


def _true_length(pieces: Iterable[Piece]) -> int:
    return sum(piece if isinstance(piece, int) else len(piece) for piece in pieces)
