"""Calls to BigQuery: bounded in time, safe after a fork, and with errors that name the table."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from tidewheel import clock
from tidewheel.errors import UsageError, import_extra
from tidewheel.running import refuse_in_a_trial, trusted
from tidewheel.stores.failures import store_error

# Names cannot be bound in a query, so whatever could end a quoted one is refused.
_UNQUOTABLE = re.compile(r"[`\\\x00-\x1f]")
_JOB_RETRY_SECONDS = 120  # long enough for a rate limit to pass; the client's own is 40 minutes
_UPLOAD_RETRIES = 2
_last_used_in: WeakKeyDictionary[Any, int] = WeakKeyDictionary()


def library() -> Any:
    with trusted():
        return import_extra("google.cloud.bigquery", "bigquery")


def quote(name: str) -> str:
    if not isinstance(name, str) or not name or _UNQUOTABLE.search(name):
        raise UsageError(f"{name!r} cannot be a name in BigQuery.")
    return f"`{name}`"


def sibling(table: Any, name: str) -> Any:
    """A reference to another table of the same dataset."""
    return library().DatasetReference(table.project, table.dataset_id).table(name)


def in_sql(table: Any) -> str:
    return quote(f"{table.project}.{table.dataset_id}.{table.table_id}")


@cache
def _default_client(project: str, process: int) -> Any:
    return library().Client(project=project)


class Session:
    """A client, with the limits that every call gets."""

    def __init__(self, client: Any, location: str | None, timeout: float) -> None:
        if _last_used_in.get(client) != os.getpid():
            client.close()  # drops the sockets shared with a parent process; new ones open on demand
            _last_used_in[client] = os.getpid()
        self.client = client
        self.location = location
        self.limits = {"retry": library().DEFAULT_RETRY.with_timeout(timeout), "timeout": timeout}

    def table(self, reference: Any) -> Any:
        """A table's description, or None if it or its dataset does not exist."""
        from google.api_core.exceptions import NotFound

        try:
            return self.client.get_table(reference, **self.limits)
        except NotFound as error:
            if re.search(r"Not found: (table|dataset)", str(error), re.IGNORECASE):
                return None
            raise  # an unknown project, or a wrong endpoint

    def create(self, table: Any) -> Any:
        return self.client.create_table(table, exists_ok=True, **self.limits)

    def update(self, table: Any, **changes: Any) -> Any:
        patch = library().Table(table.reference)  # with no ETag, which each change of the rows outdates
        for name, value in changes.items():
            setattr(patch, name, value)
        return self.client.update_table(patch, list(changes), **self.limits)

    def drop(self, reference: Any) -> None:
        self.client.delete_table(reference, not_found_ok=True, **self.limits)

    def has_row_policies(self, table: Any, any_row: str) -> bool:
        """The client has no call for either way of asking, and only a table's owners may list them."""
        from google.api_core.exceptions import Forbidden

        try:
            answer = self.client._call_api(
                method="GET", path=f"{table.path}/rowAccessPolicies", **self.limits
            )
        except Forbidden:
            job = self._start(f"SELECT 1 FROM {in_sql(table)} AS t WHERE {any_row} LIMIT 0", {})
            self._wait(job)
            statistics = job._properties.get("statistics", {}).get("rowLevelSecurityStatistics", {})
            return bool(statistics.get("rowLevelSecurityApplied"))
        return bool(answer.get("rowAccessPolicies"))

    def _wait(self, job: Any, **options: Any) -> Any:
        """A job that nobody waits for would go on, and change the table after its run has ended."""
        try:
            return job.result(retry=self.limits["retry"], **options)
        except BaseException:
            with suppress(Exception):
                if job.state != "DONE":
                    job.cancel(retry=None, timeout=self.limits["timeout"])
            raise

    def outlast(self, job_id: str, location: str | None) -> None:
        """Wait until a job has ended, in whichever way, if it was ever started."""
        from google.api_core.exceptions import NotFound

        with suppress(NotFound):
            job = self.client.get_job(job_id, location=location or self.location, **self.limits)
            while not job.done(**self.limits):
                clock.sleep(1)

    def _start(self, sql: str, parameters: dict[str, tuple[str, Any]], **options: Any) -> Any:
        bound = [library().ScalarQueryParameter(name, *typed) for name, typed in parameters.items()]
        configuration = library().QueryJobConfig(query_parameters=bound)
        return self.client.query(sql, configuration, location=self.location, **options, **self.limits)

    def query(self, sql: str, **parameters: tuple[str, Any]) -> list[Any]:
        """All rows, from however many pages. Each parameter is a type and a value."""
        again = library().retry.DEFAULT_JOB_RETRY.with_timeout(_JOB_RETRY_SECONDS)
        return list(self._wait(self._start(sql, parameters, job_retry=again), job_retry=again))

    def load(
        self, file: Any, reference: Any, schema: list[Any], disposition: str, job: str | None = None
    ) -> None:
        """A file of JSON lines, in one load job."""
        configuration = library().LoadJobConfig(
            schema=schema, source_format="NEWLINE_DELIMITED_JSON", write_disposition=disposition
        )
        limits = {"timeout": self.limits["timeout"], "num_retries": _UPLOAD_RETRIES}
        options = {"job_config": configuration, "job_id": job, "location": self.location, **limits}
        self._wait(self.client.load_table_from_file(file, reference, rewind=True, **options))

    def copy(self, table: Any, reference: Any, job: str | None = None) -> None:
        """With its schema and row access policies, in place of whatever has that name."""
        configuration = library().CopyJobConfig(write_disposition="WRITE_TRUNCATE")
        if table.encryption_configuration:
            configuration.destination_encryption_configuration = table.encryption_configuration
        options = {"job_config": configuration, "job_id": job, "location": self.location, **self.limits}
        self._wait(self.client.copy_table(table.reference, reference, **options))


@contextmanager
def session(table: str, project: str, client: Any, location: str | None, timeout: float) -> Iterator[Session]:
    """None of the user's code belongs in this block."""
    library()
    from google.api_core.exceptions import GoogleAPIError
    from google.auth.exceptions import GoogleAuthError

    refuse_in_a_trial("using BigQuery")
    try:
        with trusted():
            yield Session(client or _default_client(project, os.getpid()), location, timeout)
    except (GoogleAPIError, GoogleAuthError, OSError) as error:
        raise store_error(f"BigQuery, table {table}", error) from None
