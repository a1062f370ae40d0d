"""The names in a ledger that `_core.former_names` and `_core.state_place` ask about."""

import os

from tidewheel._core.redaction import credentials_in
from tidewheel._core.settings import Settings
from tidewheel._core.state_place import LEDGER_NOTE
from tidewheel.engine.ledger import open_ledger
from tidewheel.engine.ledger.sqlite import SqliteLedger
from tidewheel.errors import TidewheelError

_BEGINNING_WITH = "SELECT 1 FROM records WHERE task > ? AND task < ? AND family = ? LIMIT 1"


def id_endings(settings: Settings, family: str) -> frozenset[str]:
    """The hash that ends the id of each of the family's tasks that was recorded or tried."""
    with open_ledger(settings, read_only=True) as ledger:
        test, names = ledger.family_test(family)
        sql = f"SELECT task FROM records WHERE {test} UNION SELECT task FROM attempts WHERE {test}"
        keys = [key for (key,) in ledger.query(sql, names * 2)]
        keys += [
            i.ref.key for claim in ledger.claims().values() for i in claim.intents if i.ref.family in names
        ]
    return frozenset(key.rpartition("_")[2] for key in keys)


def names_in_ids(settings: Settings, family: str, *previous: str) -> frozenset[str]:
    """The earlier name with which a renamed class's recorded ids begin, and "NAME HASH" for each that has another.

    They differ if the class ran for a while before its rename was declared.
    """
    with open_ledger(settings, read_only=True) as ledger:

        def some_key(name: str) -> list[str]:
            sql = "SELECT task FROM records WHERE family = ? LIMIT 1"
            return [key for (key,) in ledger.query(sql, [name])]

        def endings(name: str) -> set[str]:
            sql = f"SELECT task FROM records WHERE task > ? AND task < ? AND family IN (?{',?' * len(names)})"
            return {
                key.rpartition("_")[2] for (key,) in ledger.query(sql, [f"{name}_", f"{name}`", name, *names])
            }

        # A name may be given with its module, or be from before the class had a namespace.
        bare = [name.rpartition(".")[2] for name in previous]
        names = [*(previous if any(map(some_key, previous)) else bare), family]
        known = sorted({*ledger.evidence(), *names}, key=len, reverse=True)
        found = [
            next((start for start in (name, *known) if key.startswith(f"{start}_")), name)
            for name in names
            for key in some_key(name)
        ]
        if family not in found and ledger.query(_BEGINNING_WITH, [f"{family}_", f"{family}`", family]):
            found.append(family)
        main = next((name for name in found if name != family or family in bare), "")
        others = {name: endings(name) for name in found if name != main}
        taken = endings(main) if others and main else set()
        return frozenset([main, *(f"{name} {end}" for name, ends in others.items() for end in ends - taken)])


def has_outputs_in(path: str, folder: str, in_doubt: bool) -> bool:
    """Of the ledger at `path`. `in_doubt` is the answer for one that cannot be read."""
    sql = "SELECT 1 FROM owners WHERE address = ? OR (address > ? AND address < ?) LIMIT 1"
    if os.path.exists(os.path.join(os.path.dirname(path), LEDGER_NOTE)):  # the ledger is elsewhere
        return in_doubt
    try:
        with SqliteLedger(path, read_only=True) as ledger:
            return bool(ledger.query(sql, [folder, f"{folder}/", f"{folder}0"]))
    except TidewheelError:
        return in_doubt


def credentials_in_addresses(settings: Settings) -> frozenset[str]:
    with open_ledger(settings, read_only=True) as ledger:
        addresses = [
            address
            for (address,) in ledger.query("SELECT address FROM owners WHERE address LIKE ?", ["%://%"])
        ]
        addresses += [a for claim in ledger.claims().values() for i in claim.intents for a in i.addresses]
    return frozenset(found for address in addresses if "://" in address for found in credentials_in(address))
