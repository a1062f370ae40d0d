"""`MongoImportTask`: one collection a period, built aside and then swapped in."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from datetime import UTC, datetime
from itertools import chain
from typing import Any

from tidewheel import clock
from tidewheel._core.checks import run_checks
from tidewheel._core.redaction import redact_urls
from tidewheel._core.structure import flatten
from tidewheel._io.json_reading import parse_json
from tidewheel._io.parts import is_blank
from tidewheel.errors import TidewheelError, UsageError
from tidewheel.kinds.mapreduce.line_reading import numbered_lines
from tidewheel.kinds.mapreduce.mr_utils import stripped
from tidewheel.kinds.time.base import TaskBase, derived
from tidewheel.kinds.time.paths import snake_case
from tidewheel.kinds.time.projects import find_task_class
from tidewheel.periods.grains import DAY, GRAINS
from tidewheel.periods.zones import project_zone
from tidewheel.running import current_attempt
from tidewheel.stores.mongo.targets import DOCUMENTS_PER_CALL, MongoCollectionTarget
from tidewheel.stores.mongo.values import ExactValues


def _place(file: Any, line: int) -> str:
    return f"{redact_urls(str(file))}, line {line}"


class MongoImportTask(TaskBase):
    """Loads the output of `source_task` into the collection `<data_name>_<YYYYMMDD>`.

    Its grain is that of a time task mixed with it, else the last word of its name, else the day.
    """

    visible_in_registry = False
    _default_grain = DAY

    source_task: Any = None
    """A task class, or its name."""
    mongodb_connection: Any = None
    """A URL or a MongoClient."""
    database_name: Any = None
    index_schema: Any = None
    """The keys of one index, as in {"shop": 1}, or a list of such dicts and `IndexModel`s."""
    status_collection_name: str = "report_status"
    compare_documents: bool = True

    def __init_subclass__(cls, **options: Any) -> None:
        if cls.grain is None and (named := GRAINS.get(snake_case(cls.__name__).rpartition("_")[2])):
            cls.grain = named
        super().__init_subclass__(**options)

    # What a user overrides

    @derived
    def report_name(self) -> str:
        return self.data_name

    @derived
    def collection_name(self) -> str:
        return f"{self.data_name}_{self._date.start:%Y%m%d}{self._variant()}"

    def convert_line_to_json(self, line: str) -> Any:
        """The document for a line, as a dict or as JSON text. By default the line, or a record's value."""
        return line if line.startswith("{") or "\t" not in line else line.partition("\t")[2]

    def find_invalid_record(self, line: str) -> bool:
        """Whether to leave a line out. Such lines are written to `errput()`."""
        return False

    def run_before_hook(self) -> None:
        """Called before anything is read."""

    def run_after_hook(self) -> None:
        """Called once the collection and the status are in place."""

    # The import

    def requires(self) -> Any:
        referred = [getattr(self, f"{name}_task") for name in getattr(self, "ref_task_names", ())]
        return list(dict.fromkeys([*referred, self._source()]))

    def output(self) -> Any:
        for name in ("mongodb_connection", "database_name"):
            if getattr(self, name) is None:
                raise UsageError(f"{self.task_family} needs a {name}.")
        target = MongoCollectionTarget(self.mongodb_connection, self.database_name, self.collection_name)
        target.replaces_itself, target.compare_documents = True, self.compare_documents
        return target

    def run(self) -> None:
        if not self.report_name or "." in self.report_name or self.report_name.startswith("$"):
            raise UsageError(
                f"{self.task_family}.report_name is a field's name: it can hold no '.' or first '$'."
            )
        self.run_before_hook()
        target = self.output()
        origins: dict[int, tuple[Any, int]] = {}

        def documents() -> Iterator[Any]:
            for position, (document, origin) in enumerate(self._documents()):
                origins[position % DOCUMENTS_PER_CALL] = origin
                yield document
            if not origins:
                self._refuse_blank_source(target)

        target.write(
            documents(), self._indexes(), lambda position: _place(*origins[position % DOCUMENTS_PER_CALL])
        )
        if (attempt := current_attempt()) and attempt.checked_task:
            run_checks(self, attempt)  # unless they have seen the new documents already
        self._announce(target)
        self.run_after_hook()

    def _refuse_blank_source(self, target: MongoCollectionTarget) -> None:
        sources = flatten(self._source().output())
        if (blank := next(filter(is_blank, sources), None)) is not None and target.read():
            raise TidewheelError(
                f"{redact_urls(str(blank))} is empty, and importing it would empty {target.address()}. The "
                "documents were kept. Make the input again; or, if there should be none, `tidewheel clean` "
                "this task and run it again."
            )

    def _source(self) -> Any:
        source = self.source_task
        if source is None:
            raise UsageError(f"{self.task_family} needs a source_task: the class whose output it imports.")
        if isinstance(source, str):
            source = find_task_class(source, type(self))
        return self.clone(source) if isinstance(source, type) else source

    def _indexes(self) -> list[Any]:
        schema = self.index_schema
        if not schema:
            return []
        is_one = not isinstance(schema, list | tuple) or isinstance(schema[0], tuple)
        return [
            list(keys.items()) if isinstance(keys, Mapping) else keys
            for keys in ([schema] if is_one else schema)
        ]

    def _documents(self) -> Iterator[tuple[Mapping[str, Any], tuple[Any, int]]]:
        """Each with its file and line."""
        from_json, from_python = ExactValues(project_zone(), True), ExactValues(project_zone(), False)
        errput, rejects = self.errput(), None
        with ExitStack() as files:
            for file, number, text in chain.from_iterable(
                map(numbered_lines, flatten(self._source().output()))
            ):
                line = stripped(text)
                if self.find_invalid_record(line):
                    rejects = rejects or files.enter_context(errput.open("w"))
                    rejects.write(f"{line}\n")
                    continue
                given = self.convert_line_to_json(line)
                try:
                    document = from_json(parse_json(given)) if isinstance(given, str) else from_python(given)
                    documents = document if isinstance(document, list) else [document]
                    if set(map(type, documents)) - {dict}:
                        raise ValueError("it is no JSON object")
                except (ValueError, RecursionError) as error:
                    raise TidewheelError(
                        f"{_place(file, number)}: {line!r:.200} cannot be imported: {error}. "
                        "Fix it, or have find_invalid_record() leave it out."
                    ) from None
                for document in documents:
                    yield document, (file, number)
        if rejects is None and errput.exists():
            errput.remove()

    def _announce(self, target: MongoCollectionTarget) -> None:
        """Name this collection in the status document, unless that names one of a later period."""
        field = f"latestCollection.{self.report_name}"
        later = {"$gt": target.collection, "$lt": f"{self.data_name}_:"}  # ":" follows the digits
        entry = {"collection_name": target.collection, "updated_at": datetime.fromtimestamp(clock.now(), UTC)}
        with target.server.database(target.database) as database:
            status = database[self.status_collection_name]
            if (document := status.find_one({}, ["_id"])) is None:
                document = {"_id": "status"}  # a fixed id, so that two first imports make one document
                status.update_one(document, {"$setOnInsert": {"latestCollection": {}}}, upsert=True)
            status.update_one(
                {**document, f"{field}.collection_name": {"$not": later}}, {"$set": {field: entry}}
            )
