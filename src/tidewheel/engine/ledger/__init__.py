"""The ledger: records, attempts, locks and the trash's index, in SQLite or PostgreSQL."""

from tidewheel._core.settings import Settings
from tidewheel.engine.ledger.base import Ledger
from tidewheel.engine.ledger.whereabouts import Whereabouts
from tidewheel.errors import UsageError

__all__ = ["Ledger", "open_ledger"]


def open_ledger(settings: Settings, read_only: bool = False) -> Ledger:
    """With `read_only` nothing is created, and a project without a ledger gets an empty one."""
    if refusal := settings.state.refusal:
        raise UsageError(refusal)
    if settings.ledger and "://" in settings.ledger:
        scheme = settings.ledger.partition("://")[0]
        if scheme.partition("+")[0] not in ("postgresql", "postgres"):
            raise UsageError(
                f"ledger must be the path of a SQLite file or a postgresql:// URL, not {scheme}://."
            )
        from tidewheel.engine.ledger.postgres.opening import open_on_server

        return open_on_server(settings.ledger, settings, read_only)
    from tidewheel.engine.ledger.sqlite import SqliteLedger

    whereabouts = Whereabouts(settings)
    whereabouts.check_file(path := whereabouts.path_of(settings.ledger))
    ledger = SqliteLedger(path, read_only)
    try:
        if not read_only:
            whereabouts.note_file(settings.ledger)
    except BaseException:
        ledger.close()
        raise
    return ledger
