"""Opens a project's ledger in PostgreSQL, with all that the project knew before it came there."""

from tidewheel._core.settings import Settings
from tidewheel.engine.ledger.base import Ledger
from tidewheel.engine.ledger.postgres.ledger import PostgresLedger
from tidewheel.engine.ledger.whereabouts import Whereabouts


def open_on_server(url: str, settings: Settings, read_only: bool) -> Ledger:
    ledger = PostgresLedger(url, settings, read_only)
    try:
        whereabouts = Whereabouts(settings)
        path = whereabouts.file_to_carry()
        if not (path or ledger.exists):
            whereabouts.check_new_server(ledger.name)
        if path and not read_only:
            whereabouts.keep_noted()
        ledger.make_ready()
        if path:
            from tidewheel.engine.ledger.postgres import moving

            if read_only:
                return moving.as_if_moved(path, ledger, whereabouts)
            moving.move(path, ledger, whereabouts)
        if not read_only:
            whereabouts.note_server(ledger.name)
    except BaseException:
        ledger.close()
        raise
    if ledger.exists:
        return ledger
    from tidewheel.engine.ledger.sqlite import SqliteLedger

    ledger.close()
    return SqliteLedger("", read_only=True)
