"""`CopyToTable`: a task that loads rows into an SQL table, together with its marker."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tidewheel._core.redaction import redact_urls
from tidewheel._core.structure import flatten
from tidewheel.errors import TidewheelError, UsageError
from tidewheel.task import Task

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from tidewheel.stores.sql.targets import SQLTarget


class CopyToTable(Task):
    """Give `url`, `table`, `columns` and `rows()`. It can be mixed with a time task.

    `partition` names the columns that tell this task's rows from those of others, or maps them to their
    values. A rebuild then replaces those rows. `{}` stands for the whole table.
    """

    visible_in_registry = False

    url: Any = None
    table: Any = None
    columns: Any = ()
    partition: Any = None
    repeatable: bool = False
    """Without a partition, whether to load again though the marker is there."""
    count_rows: bool = True
    keep_old_rows: bool = True
    """Whether the rows that a load replaces go to the trash."""
    replaces_earlier: bool = False
    """Whether a load may replace what the class loaded into the same partition for an earlier date."""
    marker_table: str | None = None
    null_values: Collection[Any] = (None,)
    keep_empty_text: bool = False
    """Whether an empty CSV cell without quotes is empty text in a column of text, and not NULL."""
    column_separator: str = "\t"
    chunk_size: int = 5000

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # Whatever the order of the bases, a time task's default file is not this task's output.
        if cls.output is not CopyToTable.output and cls.output.__module__.startswith("tidewheel."):
            cls.output = CopyToTable.output  # type: ignore[method-assign]

    # What a user overrides

    def rows(self) -> Iterable[Any]:
        """Tuples, dicts, or tables of pandas, Polars, DuckDB or Arrow. By default, the inputs' records."""
        from tidewheel.kinds.load.inputs import InputRows

        sources = flatten(self.input())
        if not sources:
            raise UsageError(f"{self.task_family} has no input to load. Give it rows(), or a requirement.")
        for source in sources:
            if not hasattr(source, "open"):
                raise UsageError(
                    f"{self.task_family} cannot read {source!r}, which is no file. Give it rows()."
                )
        return InputRows(sources, self.column_separator, lambda: self._column_names)

    def create_table(self, connection: "Connection") -> None:
        """Called if the table does not exist, in a transaction of its own."""
        from tidewheel.stores.sql.creating import create_table, declared_columns

        create_table(connection, self._target(), declared_columns(self.columns))

    def init_copy(self, connection: "Connection") -> None:
        """Called first in the load's transaction."""

    def post_copy(self, connection: "Connection") -> None:
        """Called after the last row, before the commit."""

    @property
    def update_id(self) -> Any:
        return self.task_id

    # The load

    def output(self) -> Any:
        from tidewheel.stores.sql.targets import SQLTarget

        url = self.url or getattr(self, "connection_string", None)
        if not url or not self.table:
            raise UsageError(
                f'{self.task_family} needs a url, such as "postgresql://user@host/shop", and a table.'
            )
        if getattr(self, "schema", None) and isinstance(self.schema, str):  # type: ignore[attr-defined]
            raise UsageError(f'{self.task_family} has a schema. Put it in the name: table = "schema.table".')
        return SQLTarget(
            url,
            self.table,
            _value(self.update_id),
            partition=self._partition_values(),
            repeatable=self.repeatable,
            count_rows=self.count_rows,
            keep_old_rows=self.keep_old_rows,
            replaces_earlier=self.replaces_earlier,
            marker_table=self.marker_table,
        )

    def run(self) -> None:
        from tidewheel.periods.zones import project_zone
        from tidewheel.stores.sql.creating import declared_columns
        from tidewheel.stores.sql.load import TableLoad

        target = self._target()
        names = list(declared_columns(self.columns))
        zone = self.period.zone if hasattr(self, "grain") else project_zone()  # type: ignore[attr-defined]
        target.database.ensure_table(target.table, self.create_table)
        only_files = not self._overrides("rows", "post_copy")
        has_hooks = self._overrides("init_copy", "post_copy")
        _ = self._column_names  # now, since SQLite may lock a second connection out during the load
        rows_before = 0

        def prepare(connection: "Connection") -> None:
            nonlocal rows_before
            rows_before = target.size(connection)
            self.init_copy(connection)

        with target.transaction(
            prepare, only_files=only_files, only_checked_rows=not has_hooks
        ) as connection:
            load = TableLoad(connection, target, names, self.null_values, zone, self.keep_empty_text)
            load.write(self.rows(), self.chunk_size)
            if load.count < rows_before and target.size(connection) < rows_before:
                self._refuse_blank_input(target, any_format=not load.count)
            self.post_copy(connection)

    def _overrides(self, *names: str) -> bool:
        return any(
            getattr(getattr(self, name), "__func__", None) is not getattr(CopyToTable, name) for name in names
        )

    def _refuse_blank_input(self, target: "SQLTarget", any_format: bool) -> None:
        """A header or `[]` says that there are no rows. An empty file is as likely to have lost them."""
        from tidewheel._io.parts import is_blank
        from tidewheel.kinds.load.inputs import format_of

        blank = [source for source in flatten(self.input()) if is_blank(source)]
        if blank := [source for source in blank if any_format or format_of(source) in ("csv", "tsv")]:
            mend = (
                "`tidewheel clean` this task and run it again" if target.can_remove() else "delete them first"
            )
            raise TidewheelError(
                f"{redact_urls(str(blank[0]))} is empty, and loading it would take rows from {target.address()}. "
                f"The rows were kept. Make the input again; or, if there should be no rows, {mend}."
            )

    @cached_property
    def _column_names(self) -> list[str]:
        from tidewheel.stores.sql.columns import read_columns
        from tidewheel.stores.sql.creating import declared_columns

        if names := list(declared_columns(self.columns)):
            return names
        target = self._target()
        with target.connect() as connection:
            return list(read_columns(connection, target.table))

    def _target(self) -> "SQLTarget":
        from tidewheel.stores.sql.targets import SQLTarget

        targets = [target for target in flatten(self.output()) if isinstance(target, SQLTarget)]
        if len(targets) != 1:
            raise UsageError(
                f"{self.task_family}.output() must hold exactly one SQLTarget. Leave it as it is."
            )
        return targets[0]

    # The partition

    def _partition_values(self) -> Mapping[str, Any] | None:
        declared = _value(self.partition)
        if declared is None:
            return None
        if isinstance(declared, Mapping):
            return {name: _span(value) for name, value in declared.items()}
        names = [declared] if isinstance(declared, str) else declared
        if not isinstance(names, list | tuple) or not names:
            raise UsageError(f'{self.task_family}.partition must be column names, as in "day", or a dict.')
        return {name: _span(value) for name, value in self._values_by_name(names).items()}

    def _values_by_name(self, names: Sequence[str]) -> dict[str, Any]:
        """A column takes the parameter of its name, else the task's date, else the attribute."""
        from tidewheel.stores.sql.authors import NOT_IN_PARTITION, is_date

        parameters = dict(self.param_kwargs)
        if hasattr(self, "grain"):  # a time task
            parameters["date_value"] = self.period  # type: ignore[attr-defined]
        left_out = [
            name
            for name, parameter in self.get_params()
            if parameter.significant and name not in (*names, *NOT_IN_PARTITION)
        ]
        dates = [name for name in left_out if is_date(parameters[name])]
        values = {}
        for name in sorted(names, key=lambda name: hasattr(self, name)):
            if name in parameters:
                values[name] = parameters[name]
            elif len(dates) == 1:
                left_out.remove(dates[0])
                values[name] = parameters[dates.pop()]
            elif hasattr(self, name):
                values[name] = _value(getattr(self, name))
            else:
                raise UsageError(
                    f"{self.task_family} has no parameter '{name}' to give its partition a value. "
                    f"Make `partition` a property that returns {{'{name}': value}}."
                )
        if left_out:
            raise UsageError(
                f"The partition of {self.task_family} leaves out its parameter '{left_out[0]}', so tasks "
                "that differ in it would replace each other's rows. Add a column of that name to the "
                "partition, or make `partition` a property that returns a dict of columns and values."
            )
        return {name: values[name] for name in names}


def _value(declared: Any) -> Any:
    """An attribute, a property and a method are all accepted."""
    return declared() if callable(declared) else declared


def _span(value: Any) -> Any:
    if hasattr(value, "grain"):  # a period
        return slice(value.start, value.end)
    return slice(value.date_a, value.date_b) if hasattr(value, "date_b") else value
