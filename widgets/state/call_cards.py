"""Build the data of the trace's cards, each a call with its notes. `front/card.js` shows it."""

import json
from typing import Any

from rpent_nb._util.sanitize import abridge
from rpent_nb.record.trace import CallRecord
from rpent_nb.widgets.state.notes import Note, message_note, usage_facts
from rpent_nb.widgets.state.transcript_index import TranscriptIndex

_MAX_TEXT_CHARS = 4000  # A card sends more than this of a text only when it is asked to.


def full_texts(call: CallRecord, transcript: TranscriptIndex) -> dict[str, str]:
    """Return a call's `arguments`, its `result`, and any `proposed` arguments, as text.

    If a model made the call, `result` is exactly the text that the model got.
    """
    answer = transcript.answer.get(call.id)
    texts = {
        "arguments": json.dumps(call.arguments, ensure_ascii=False),
        "result": answer.text if answer else call.result.text,
    }
    if call.proposed is not None:
        texts["proposed"] = json.dumps(call.proposed, ensure_ascii=False)
    return texts


def card(
    n: int, call: CallRecord, transcript: TranscriptIndex, before: list[Note], after: list[Note]
) -> dict[str, Any]:
    """Return what the page shows of call number `n`, between the notes `before` and `after` it.

    Its `abridged` names those of the `full_texts` that it has only a part of.
    """
    answer, texts = transcript.answer.get(call.id), full_texts(call, transcript)
    shown = {name: abridge(text, _MAX_TEXT_CHARS) for name, text in texts.items()}
    return {
        "n": n,
        "id": call.id,
        "tool": abridge(call.tool),
        "code": "" if call.is_cell else call.code.removeprefix(abridge(call.tool)),
        "source": abridge(call.arguments["code"]) if call.is_cell else None,
        "nested": call.cell is not None,
        "proposed": None,
        **shown,
        "abridged": [name for name in texts if shown[name] != texts[name]],
        "author": call.author,
        "outcome": call.outcome,
        "failed": call.result.error is not None,
        "facts": [_duration(call.duration_s), *usage_facts(transcript.before(call))],
        "before": before,
        "after": after,
        "labelled": call.id if getattr(call.result.images, "labels", None) else None,
        "answer": {**message_note(answer), "text": ""} if answer else None,
    }


def card_version(
    call: CallRecord, transcript: TranscriptIndex, after: list[Note]
) -> tuple[object, ...]:
    """Return a cheap value that changes whenever a call's card does."""
    answer, before = transcript.answer.get(call.id), transcript.before(call)
    return call.rows, id(call.result), answer and len(answer.images), len(before), after


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
