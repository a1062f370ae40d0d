"""Undoing an attempt that did not finish: `diagnose` only looks, and `undo` acts."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import Enum, auto
from itertools import count
from typing import Any, NamedTuple

from tidewheel._io import databases, publishing, strangers
from tidewheel._io.atomic import remove_path
from tidewheel._io.fingerprint import UNREAD, probe_path
from tidewheel._io.growth import Growth, growth
from tidewheel._io.moving import content_of
from tidewheel._io.slots import size_of
from tidewheel.engine.graph.addresses import is_local
from tidewheel.engine.graph.outputs import Output, fingerprint_of
from tidewheel.engine.graph.walk import Graph
from tidewheel.engine.ledger.rows import Intent, Mark, Mode, Removal, Version
from tidewheel.engine.safety import returning, trash
from tidewheel.engine.safety.trash import GROWN, Kept
from tidewheel.local_target import LocalTarget
from tidewheel.running import BESIDE, LAUNCHED, MOVED, TOUCHED, UNHEARD, WITHHELD
from tidewheel.target import MARKER, Target

_SET_ASIDE = (Mode.MOVE, Mode.COPY)


class Unfinished(NamedTuple):
    """An attempt, and what is known of it."""

    intent: Intent
    outputs: Sequence[Output]
    has_started: bool
    said: Mapping[str, Any]
    began_ns: int | None = None
    """None if its run died, so that nobody saw who wrote what is there now."""
    finished: Collection[str] = ()
    """The outputs of the dead run's other attempts."""
    may_have_moved: bool = True
    """Whether it may have moved files on a server, where nothing else tells."""
    is_rejected: bool = False
    """By a check, so even a load that was whole must go."""
    wrote: Collection[str] | None = None
    """The paths that it was seen to write. None if its process died without telling."""


class Action(Enum):
    UNDO = auto()
    """What is there goes to the trash, and what was there comes back."""
    LEAVE = auto()
    """What is there stays, and the old version is kept."""
    FORGET = auto()
    """What is there stays, and has all that the old version has."""


class Step(NamedTuple):
    output: Output
    action: Action
    old: Target | None = None
    may_be_anothers: bool = False
    home: returning.Home | None = None


class Diagnosis(NamedTuple):
    steps: list[Step]
    """Parts come before the output that they belong to, whose slot tells that there is still work to do."""
    mark: Mark | None


def diagnose(graph: Graph, attempt: Unfinished) -> Diagnosis:
    steps: list[Step] = []
    marks = set()
    by_address = {output.address: output for output in attempt.outputs if output.mode != Mode.RETURN}
    sidecars = {
        address + ending for address in by_address for ending in databases.SIDECARS if is_local(address)
    }
    for output in (*attempt.outputs, *_companions(graph, attempt)):
        if output.address in sidecars or output.mode == Mode.RETURN:
            continue
        step, mark = _step_for(graph, attempt, output)
        marks.add(mark)
        if step is not None:
            steps += [step, *_steps_of_sidecars(graph, attempt, step, by_address)]
    if homes := dict(returning.homes_of(graph, attempt.outputs)):
        steps = [step._replace(home=homes.get(step.output.address)) for step in steps]
    if attempt.has_started and not attempt.outputs and attempt.began_ns is None:
        marks.add(Mark.DOUBTFUL)  # only its own complete() could tell what it left, and that is not trusted
    return Diagnosis(steps[::-1], next((m for m in (Mark.DOUBTFUL, Mark.UNFINISHED) if m in marks), None))


def _step_for(graph: Graph, attempt: Unfinished, output: Output) -> tuple[Step | None, Mark | None]:
    target, mode, before = output.target, output.mode, output.before
    if mode == Mode.KEEP:
        return None, Mark.UNFINISHED if attempt.has_started else None
    if mode == Mode.LINK:
        path = graph.addresses.path(output.address)
        is_intact = os.path.islink(path) and os.readlink(path) == before
        return (None if is_intact or not attempt.has_started else Step(output, Action.UNDO)), None
    old = None
    if before is not None and (mode in _SET_ASIDE or (mode == Mode.SWAP and trash.has_trash(target))):
        old = trash.find(target, attempt.intent.name, output.position)
    if mode not in _SET_ASIDE:
        step = None
        if old is not None:
            step = Step(output, Action.FORGET if target.has_same_content(old) else Action.LEAVE, old)
        now = fingerprint_of(target)
        if attempt.is_rejected and mode == Mode.SWAP and f"{WITHHELD}{target.address()}" not in attempt.said:
            is_first = before is None and now is not None and trash.has_trash(target)
            if is_first or (step and step.action is Action.LEAVE):
                return Step(output, Action.UNDO, old), None
        was_removed = mode == Mode.DROP and attempt.has_started and (now or MARKER).startswith(MARKER)
        if now is None or (now == before and not was_removed) or (now == UNREAD and mode != Mode.DROP):
            return step, None
        return step, Mark.UNFINISHED if mode == Mode.SWAP else Mark.DOUBTFUL
    if before is not None and old is None:  # never moved, or already back
        return None, None
    if not target.has_remains():
        return Step(output, Action.UNDO, old), None
    if graph.ownership.holds_others(output.address, attempt.finished):  # they wrote into it meanwhile
        return None if old is None else Step(output, Action.LEAVE, old), Mark.UNFINISHED
    if mode == Mode.COPY and old is not None:
        return _step_for_copy(attempt, output, old)
    return Step(output, Action.UNDO, old), None


def _step_for_copy(attempt: Unfinished, output: Output, old: Target) -> tuple[Step, Mark | None]:
    """The output stayed in place, where other programs may write too."""
    target = output.target
    if _is_as_before(output):
        return Step(output, Action.FORGET, old), None
    if not (isinstance(target, LocalTarget) and isinstance(old, LocalTarget)):
        return Step(output, Action.UNDO, old), None
    # A copy with no start in the journal means that the journal was lost with the power.
    unsaid = False if attempt.said.get(UNHEARD) else None
    touched = attempt.said.get(TOUCHED + target.address(), unsaid) if attempt.has_started else True
    if touched:
        return Step(output, Action.UNDO, old), None
    if databases.kind_of(target.path) == databases.SQLITE:  # whose commits are whole
        return Step(
            output, Action.LEAVE, old, may_be_anothers=True
        ), None if touched is None else Mark.DOUBTFUL
    if touched is None and os.path.isfile(target.path) and growth(old.path, target.path) is Growth.CONTAINS:
        return Step(output, Action.FORGET, old), None
    return Step(output, Action.UNDO, old, may_be_anothers=touched is None), None


def _is_as_before(output: Output) -> bool:
    target = output.target
    now = probe_path(target.path, output.before)[0] if type(target) is LocalTarget else fingerprint_of(target)
    says_little = now in (UNREAD, MARKER) or (
        now and now[0] == MARKER and not isinstance(target, LocalTarget)
    )
    return now == output.before and not says_little


def _companions(graph: Graph, attempt: Unfinished) -> Iterator[Output]:
    """What it published beside its outputs for the first time."""
    known = {output.address for output in attempt.outputs}
    for output in attempt.outputs:
        if is_local(output.address) and output.mode in _SET_ASIDE:
            for companion in published_beside(graph, output, attempt.said):
                if companion.address not in known:
                    was_there = trash.find(companion.target, attempt.intent.name, companion.position)
                    yield companion._replace(before=UNREAD if was_there else None)


def published_beside(graph: Graph, output: Output, said: Mapping[str, Any]) -> Iterator[Output]:
    path = os.path.realpath(graph.addresses.path(output.address))
    for name in said.get(BESIDE + path, ()):
        beside = os.path.join(os.path.dirname(output.address), name).replace(os.sep, "/")
        position = publishing.position_of(os.path.join(os.path.dirname(path), name))
        yield Output(
            position, LocalTarget(graph.addresses.path(beside)), beside, Mode.MOVE, None, output.position
        )


def _steps_of_sidecars(
    graph: Graph, attempt: Unfinished, step: Step, known: Mapping[str, Output]
) -> Iterator[Step]:
    """A database's logs share its fate, also those that the attempt made."""
    main = step.output
    if not is_local(main.address) or main.mode not in _SET_ASIDE:
        return
    path = graph.addresses.path(main.address)
    for ending in databases.SIDECARS:
        address, target = main.address + ending, LocalTarget(path + ending)
        output = known.get(address) or Output(
            publishing.position_of(address), target, address, main.mode, None
        )
        if output.before is not None:
            if old := trash.find(target, attempt.intent.name, output.position):
                yield step._replace(output=output, old=old)
        elif step.action is Action.UNDO and target.has_remains():
            is_database = not os.path.isfile(path) or not os.path.getsize(path) or databases.kind_of(path)
            if address in known or (is_database and not graph.ownership.users(address)):
                yield step._replace(output=output, old=None)


def undo(graph: Graph, attempt: Unfinished, steps: Sequence[Step]) -> list[Version]:
    """Gives what is now in the trash."""
    from tidewheel.engine.safety import kept_inputs, remains  # a rebuild that succeeds loads this module too

    intent, addresses = attempt.intent, graph.addresses
    is_foreign = attempt.began_ns is None or bool(attempt.said.get(UNHEARD))
    taken: dict[str, list[Kept]] = {}
    left_aside, unseen, returned = [], {}, dict[str, Version]()
    linked = {os.path.realpath(addresses.path(o.address)) for o in attempt.outputs if o.mode == Mode.LINK}
    spare = _unchanged(steps)
    for step in steps:
        output, old = step.output, step.old
        if old is None and (path := addresses.path(output.address)) in linked and os.path.isdir(path):
            output = output._replace(is_linked_folder=True)
        if step.action is Action.UNDO:
            if step.home:
                returned.update((v.name, v) for v in returning.send_home(graph, output, step.home))
            if output.has_remains():
                is_foreign = is_foreign or step.may_be_anothers or _may_be_only_copy(output, old, attempt)
                if not is_foreign and output.address not in spare:
                    unseen[output.position] = remains.unseen_in(
                        output.target, old, attempt.wrote, attempt.said
                    )
                _take_remains(output, intent.name, taken, is_spare=output.address in spare)
            if old is not None:
                trash.put_back(old, output.target)
            elif output.mode == Mode.LINK:
                os.symlink(output.before or "", addresses.path(output.address))
        elif old is not None and step.action is Action.LEAVE:
            left_aside.append(step)
        elif old is not None:
            trash.drop(old)
    if attempt.has_started:
        _drop_half_copies(attempt, steps)
        if attempt.began_ns is None:
            _find_remains_taken_before(attempt, taken)
    is_foreign = is_foreign or any(remains.may_be_anothers(graph, intent.ref, *one) for one in unseen.items())
    versions = [
        trash.version_of(name, intent.ref, Removal.UNFINISHED, kept[::-1], addresses, is_foreign)
        for name, kept in taken.items()
    ]
    versions += kept_inputs.after_failure(graph, intent, attempt.said)
    if left_aside:
        kept = [Kept(step.output.position, step.output.address, step.old) for step in left_aside if step.old]
        has_grown = all(step.may_be_anothers for step in left_aside)
        name, why = (intent.name + GROWN, Removal.GROWN) if has_grown else (intent.name, Removal.REPLACED)
        versions.append(trash.version_of(name, intent.ref, why, kept[::-1], addresses))
    return [
        *versions,
        *returned.values(),
        *(_rescue_temporaries(graph, attempt) if attempt.has_started else ()),
    ]


def _unchanged(steps: Sequence[Step]) -> set[str]:
    """Found before anything moves. A database and its log are of no use apart, so both are kept or neither."""
    undone = {step.output.address: step for step in steps if step.action is Action.UNDO}
    logs = {a + ending: a for a in undone for ending in databases.SIDECARS if is_local(a)}
    same = {a for a, s in undone.items() if a not in logs and s.old is not None and _is_as_before(s.output)}
    return same | {log for log, database in logs.items() if database in same}


def _names_for_remains(attempt: str) -> Iterator[str]:
    """A rollback that is repeated may find more at an address, and must not put it over what it took before."""
    return (f"{attempt}-left{n or ''}" for n in count())


def _take_remains(output: Output, attempt: str, taken: dict[str, list[Kept]], is_spare: bool) -> None:
    name = next(n for n in _names_for_remains(attempt) if not trash.find(output.target, n, output.position))
    is_spare = is_spare or _is_hollow(output.target)
    kept = trash.take(output, trash.slot_for(output, name))
    if is_spare:
        trash.drop(kept.slot)
    else:
        taken.setdefault(name, []).append(kept)


def _is_hollow(target: Target) -> bool:
    if not isinstance(target, LocalTarget) or os.path.islink(target.path):
        return False
    if os.path.isdir(target.path):
        return not content_of(target.path)
    return not os.path.getsize(target.path)


def _may_be_only_copy(output: Output, old: Target | None, attempt: Unfinished) -> bool:
    """Of what the task moved there, or of a file that its result does not usually have."""
    target = output.target
    if attempt.may_have_moved or not isinstance(target, LocalTarget) or attempt.began_ns is None:
        return attempt.may_have_moved
    has_strangers = isinstance(old, LocalTarget) and strangers.are_in(target.path, compared_with=old.path)
    return has_strangers or publishing.has_older_files(target.path, attempt.began_ns)


def _find_remains_taken_before(attempt: Unfinished, taken: dict[str, list[Kept]]) -> None:
    for output in attempt.outputs:
        for name in _names_for_remains(attempt.intent.name) if output.mode in _SET_ASIDE else ():
            if (slot := trash.find(output.target, name, output.position)) is None:
                break
            if all(kept.position != output.position for kept in taken.setdefault(name, [])):
                taken[name].append(Kept(output.position, output.address, slot))


def _drop_half_copies(attempt: Unfinished, steps: Sequence[Step]) -> None:
    """Of an output that was still on its way to the trash."""
    dealt_with = {step.output.position for step in steps}
    for output in attempt.outputs:
        if output.before is not None and output.mode in _SET_ASIDE and output.position not in dealt_with:
            slot = trash.slot_for(output, attempt.intent.name)
            if not slot.has_remains():
                trash.drop(slot)


def _rescue_temporaries(graph: Graph, attempt: Unfinished) -> list[Version]:
    """Unpublished work is deleted, unless files were moved into it, or may have been deleted while it was made."""
    intent, addresses = attempt.intent, graph.addresses
    local = {addresses.path(output.address): output for output in attempt.outputs if is_local(output.address)}
    versions: list[Version] = []
    for work in publishing.unpublished(local, {intent.name}):
        is_foreign = MOVED in attempt.said or publishing.holds_what_was_moved_in(work.path)
        is_foreign = is_foreign or bool(attempt.said.get(UNHEARD) and size_of(work.path))
        if work.files and (is_foreign or (LAUNCHED in attempt.said and size_of(work.path))):
            name = f"{intent.name}-unpublished-{os.urandom(3).hex()}"
            kept = []
            for meant, path in work.files.items():
                position = local[meant].position if meant in local else publishing.position_of(meant)
                output = Output(position, LocalTarget(meant), addresses.local(meant), Mode.MOVE, None)
                kept.append(
                    trash.take(output._replace(target=LocalTarget(path)), trash.slot_for(output, name))
                )
            remove_path(work.path)
            versions.append(
                trash.version_of(name, intent.ref, Removal.UNFINISHED, kept, addresses, is_foreign)
            )
    return versions
