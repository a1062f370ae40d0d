"""What a run notes between checkpoints: that an attempt started, what it said, and how it ended."""

import json
from typing import Any

from tidewheel._core.struct import Struct
from tidewheel.engine.ledger.base import Ledger
from tidewheel.engine.ledger.encoding import encode
from tidewheel.engine.ledger.rows import Claim, Entry, load_entry


class Journal(Struct):
    started: dict[str, float]
    messages: dict[str, dict[str, Any]]
    """The latest status, progress and url of each attempt."""
    ended: dict[str, Entry]


def start_line(name: str, started: float) -> str:
    return f'["start","{name}",{started:.3f}]'


def message_line(name: str, messages: dict[str, Any]) -> str:
    return encode(["say", name, messages])


def end_line(entry: Entry) -> str:
    return encode(["end", entry.name, entry])


def attempt_in(line: str) -> str:
    return line.split('"', 4)[3]


def read_journal(ledger: Ledger, run: str, claim: Claim) -> Journal:
    journal = Journal({i.name: i.started for i in claim.intents if i.started is not None}, {}, {})
    for line in ledger.read_journal(run):
        try:
            kind, name, value = json.loads(line)
            if kind == "end":
                journal.ended[name] = load_entry(value)
            elif kind == "say":
                journal.messages[name] = value
            else:
                journal.started[name] = value
        except (ValueError, TypeError):  # torn by a power loss; the claim still covers the attempt
            continue
    return journal
