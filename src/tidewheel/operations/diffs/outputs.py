"""Two versions of a task's outputs: which files belong together, and what each is read as."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from posixpath import basename
from typing import Any

from tidewheel import records
from tidewheel._core.redaction import redact
from tidewheel._io import parts
from tidewheel._io.json_reading import parse_json
from tidewheel.errors import MissingExtraError, UsageError
from tidewheel.operations.diffs import documents, files
from tidewheel.operations.diffs.files import File, Scratch
from tidewheel.operations.diffs.findings import Diff, FileDiff, State
from tidewheel.operations.diffs.rows import compare_tables
from tidewheel.operations.diffs.tables import Csv, JsonLines, Lines, Parquet, Table, Values
from tidewheel.task import Task, original_of

Key = Sequence[str]
Files = Sequence[File]
_KINDS: dict[str, type[Table]] = {
    ".csv": Csv, ".tsv": Csv, ".tab": Csv, ".jsonl": JsonLines, ".ndjson": JsonLines, ".jl": JsonLines,
}  # fmt: skip
_NUMBERED = re.compile(
    r"(?:.*/)?(?:[a-z]*[-_]?\d+|[-0-9a-f]{32,}[-_\d]*)\.(?:parquet|[ct]sv|jsonl?|ndjson)\b.*"
)
_UNREADABLE = (ValueError, RecursionError, *files.DAMAGE)


def compare(
    old_targets: Sequence[Any], new_targets: Sequence[Any], diff_key: str | Sequence[str] | None = None,
    names: Sequence[str] = (), like: Sequence[Any] = (),
) -> Diff:  # fmt: skip
    """Targets are paired by position. None, or one that does not exist, is a side with nothing.

    The name and format of the new target, or of that in `like`, say what both hold. `names` are shown in
    place of their paths.
    """
    key = key_columns(diff_key)
    found: list[FileDiff] = []
    for old, new, name, model in zip_longest(old_targets, new_targets, names, like):
        with Scratch() as scratch:
            found += _compare_output(old, new, model or new or old, key, name, scratch)
    if any(one.key for one in found):  # the key is meant for that output, and need not fit the others
        found = [
            one._replace(notes=tuple(n for n in one.notes if "is not a column of these rows" not in n))
            for one in found
        ]
    return Diff(tuple(found))


def key_of(task: Task) -> Key:
    return key_columns(getattr(original_of(task), "diff_key", None))


def key_columns(diff_key: Any) -> Key:
    key = [diff_key] if diff_key and isinstance(diff_key, str) else diff_key or []
    if not isinstance(key, list | tuple) or not all(isinstance(name, str) for name in key):
        raise UsageError(f'diff_key is {diff_key!r:.80}. Give a column, or several, as in ("shop", "sku").')
    return tuple(dict.fromkeys(key))


def _compare_output(
    old: Any, new: Any, model: Any, key: Key, name: str | None, scratch: Scratch
) -> Iterator[FileDiff]:
    if model is None:
        return
    if not files.is_file(model):
        yield FileDiff(redact(name or str(model)), "other", "unknown", notes=("Only files are compared.",))
        return
    own_name = basename(model.path.rstrip("/"))
    name = redact(name or str(model.path)).rstrip("/")
    sides: list[dict[str, File]] = []
    for target in (old, new):
        if not files.is_there(target):
            sides.append({})
        elif parts.is_directory(target):
            below = files.files_below(target)
            sides.append({path: File(file, path, model, scratch) for path, file in below.items()})
        else:
            sides.append({"": File(target, own_name, model, scratch)})
    pieces = [_parts_among(list(side)) for side in sides]
    if any(pieces) or not any(sides):
        before, after = (
            [side.pop(path) for path in paths] for side, paths in zip(sides, pieces, strict=True)
        )
        yield from _compare_files(name, before, after, key, own_name, scratch)
    for path in parts.visible(sides[0] | sides[1]):
        before, after = ([side[path]] if path in side else [] for side in sides)
        yield from _compare_files(f"{name}/{redact(path)}", before, after, key, "", scratch)


def _parts_among(paths: list[str]) -> list[str]:
    """The files that make one table, between which a row may move without being changed."""
    if paths == [""]:
        return paths
    if named := parts.parts_among(paths):
        return named
    numbered = [path for path in paths if _NUMBERED.fullmatch(path)]
    return numbered if len({path.rpartition(".")[2] for path in numbered}) == 1 else []


def _compare_files(
    name: str, old: Files, new: Files, key: Key, folder: str, scratch: Scratch
) -> list[FileDiff]:
    is_same = len(old) == len(new) and all(
        ((len(old) == 1 and "=" not in a.name + b.name) or a.name == b.name) and a.has_bytes_of(b)
        for a, b in zip(old, new, strict=True)
    )
    state: State = "same" if is_same else "changed" if old and new else "new" if new else "lost"
    old_size, new_size = (sum(file.size for file in side) if side else None for side in (old, new))
    found = FileDiff(name, "bytes", state, old_size, new_size)
    if is_same:
        return [found]
    try:
        kind = _kind_of([*new, *old], folder)
        if kind is not None and kind is not Lines:
            try:
                return _as_rows(found._replace(kind="rows"), kind, old, new, key, folder, scratch)
            except records.RecordError as error:
                is_promised = any(file.ending in (*_KINDS, ".json") for file in (*old, *new))
                found = found._replace(notes=(str(error),) if is_promised or key else ())
        if kind is not None and kind is not Parquet:
            return [compare_tables(found._replace(kind="lines"), Lines(old), Lines(new), (), scratch)]
    except records.RecordError:  # no text after all
        pass
    except (MissingExtraError, *_UNREADABLE, OSError) as error:
        if isinstance(error, OSError) and error.errno is not None:
            raise
        found = found._replace(notes=(redact(f"Only sizes are compared: {error}"),))
    return [found]


def _kind_of(both: Files, folder: str) -> type[Table] | None:
    """By name, or for a part or a file with no telling name, by how it begins."""
    filled = next((file for file in both if file.start.strip()), both[0])
    if filled.start.startswith(b"PAR1") and b"\0" in filled.start:
        return Parquet
    if kind := _KINDS.get(filled.ending) or _KINDS.get("." + folder.lower().rpartition(".")[2]):
        return kind
    if any(b"\0" in file.start for file in both):
        return None
    return JsonLines if filled.ending == ".json" or filled.start.lstrip()[:1] in (b"{", b"[") else Lines


def _as_rows(
    found: FileDiff, kind: type[Table], old: Files, new: Files, key: Key, folder: str, scratch: Scratch
) -> list[FileDiff]:
    if kind is Csv:
        return [compare_tables(found, Csv(old, folder), Csv(new, folder), key, scratch)]
    if kind is Parquet or any(_has_json_lines(side) for side in (old, new)):
        return [compare_tables(found, kind(old), kind(new), key, scratch)]
    before, after = ([records.read_json(file) for file in side if file.start.strip()] for side in (old, new))
    results = []
    for section in documents.sections(before, after, key):
        named = found._replace(name=f"{found.name}: {redact(section.name)}") if section.name else found
        results.append(
            compare_tables(named, Values(old, section.old), Values(new, section.new), section.key, scratch)
        )
    return [one for one in results if not one.has_same_rows or one.reordered] or results[-1:]


def _has_json_lines(side: Files) -> bool:
    """A file called .json often has a value a line."""
    if len(side) != 1 or _KINDS.get(side[0].ending):
        return bool(side)
    with records.reading(side[0], "JSON") as file:
        lines = list(islice(filter(str.strip, file), 2))
    try:
        return len(lines) == 2 and bool([parse_json(lines[0])])
    except ValueError:
        return False
