"""A `restore` that is repeated after it was cut short goes on, and does not undo what the first one did."""

from collections.abc import Sequence

from tidewheel.engine.amend.command import Command
from tidewheel.engine.ledger import Ledger, history
from tidewheel.engine.ledger.history import PastAttempt
from tidewheel.engine.ledger.outcomes import Outcome

CHANGING = (Outcome.RAN, Outcome.CLEANED, Outcome.RESTORED)


def latest_change(ledger: Ledger, key: str) -> PastAttempt | None:
    return next((a for a in history.attempts(ledger, key=key) if a.outcome in CHANGING), None)


def back_already(ledger: Ledger) -> list[PastAttempt]:
    """What such restores did to tasks whose outputs nothing has replaced since."""
    cut_short = (
        run.run
        for run in history.runs(ledger)
        if "restore" in run.command.split() and not run.is_alive and (not run.ended or "error" in run.summary)
    )
    done = (
        a for run in cut_short for a in history.attempts(ledger, run=run) if a.outcome == Outcome.RESTORED
    )
    return [attempt for attempt in done if latest_change(ledger, attempt.ref.key) == attempt]


def take_over(command: Command, attempts: Sequence[PastAttempt]) -> None:
    """From now on they count as this command's, so that after its end the next `restore` undoes them."""
    if attempts:
        with command.holding([]):
            for attempt in attempts:
                name = command.checkpoints.next_name()
                command.log(name, attempt.ref, Outcome.RESTORED, [], detail=attempt.detail)
