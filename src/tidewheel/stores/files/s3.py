"""S3 and its look-alikes, through s3fs."""

import io
import mimetypes
import posixpath
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import IO, Any
from urllib.parse import quote, urlencode

from tidewheel.errors import StoreError, import_extra
from tidewheel.running import temporary_name, temporary_owner
from tidewheel.stores.files import hiding, s3_copies
from tidewheel.stores.files.location import Options
from tidewheel.stores.files.object_store import PAGE_SIZE, ObjectStore
from tidewheel.stores.files.slots import UPLOAD_NOTE
from tidewheel.stores.files.store import CONCURRENCY, Entry, below, concurrently, is_refusal
from tidewheel.target import TRASH_FOLDER

PART_SIZE = 16 << 20
_MOST_PARTS = 10_000
_LARGEST_PLAIN_COPY = 5 << 30
_MOST_DELETES = 1000
_ATTEMPTS = 3
_PARTS_AT_ONCE = 4
_LARGEST_PROMPT_COPY = 16 << 20
_COPY_SECONDS = 1800
_CUSTOMER_KEY = ("SSECustomerAlgorithm", "SSECustomerKey")

Span = tuple[int, int]


def _spans(size: int) -> list[Span]:
    """Equal bytes must be cut into equal parts, since the ETag depends on the cuts."""
    step = max(PART_SIZE, -(-size // _MOST_PARTS))
    return [(start, min(start + step, size)) for start in range(0, size, step)]


class _Attributes:
    def __init__(self, head: Options) -> None:
        self.headers = s3_copies.attributes(head)


def _entry(key: str, size: int, item: Options) -> Entry:
    return Entry(key, size, item["ETag"].strip('"'), item["ETag"], storage_class=item.get("StorageClass", ""))


class S3Store(ObjectStore):
    title = "S3"
    variables = (
        *("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_PROFILE"),
        *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    )

    _tags_are_md5: bool | None = None
    _has_acls = True
    given: Options
    """What the user wants of every object that is written."""

    def connect(self, options: Options) -> None:
        if self.root.password:
            options.update(key=self.root.user, secret=self.root.password)
        options["config_kwargs"] = {
            "retries": {"mode": "standard", "total_max_attempts": _ATTEMPTS},
            "max_pool_connections": 2 * CONCURRENCY,
            **options.get("config_kwargs", {}),
        }
        self.given = options.get("s3_additional_kwargs") or {}
        # s3fs would add these to the requests that keep an object's own.
        others = {name: value for name, value in self.given.items() if name != "ACL"}
        self._options = {**options, "s3_additional_kwargs": others}
        self.fs = self._client()
        self.lists_in_order = not self.root.host.endswith("--x-s3")  # a directory bucket

    def _client(self, **config: Any) -> Any:
        options = {**self._options, "config_kwargs": {**self._options["config_kwargs"], **config}}
        fresh = {"skip_instance_cache": True, "use_listings_cache": False}
        client = import_extra("s3fs", "s3").S3FileSystem(**{**options, **fresh})
        client.retries = 1  # botocore retries already, and the two would multiply
        return client

    @cached_property
    def _patient_fs(self) -> Any:
        given = self._options["config_kwargs"].get("read_timeout") or 0
        return self._client(read_timeout=max(given, _COPY_SECONDS))

    def _call(self, method: str, **arguments: Any) -> Any:
        # The calls of s3fs that take paths read * and ? as patterns, and a missing bucket as a missing file.
        client = self._patient_fs if arguments.pop("is_slow", False) else self.fs
        return client.call_s3(method, Bucket=self.root.host, **arguments)

    def _optional(self, method: str, **arguments: Any) -> Any:
        """None if the credentials may not ask this, or the server has no such thing."""
        try:
            return self._call(method, **arguments)
        except Exception as error:
            answer = getattr(error.__cause__ or error, "response", {}).get("ResponseMetadata", {})
            if is_refusal(error) or answer.get("HTTPStatusCode") in (400, 404, 405, 501):
                return None
            raise

    def stat(self, key: str) -> Entry | None:
        try:
            head = self._call("head_object", Key=key)
        except FileNotFoundError:
            return None
        except PermissionError:  # also the answer for a missing key, if only a prefix may be listed
            if (first := self._first(key)) and first.key == key:
                raise
            return None
        return _entry(key, head["ContentLength"], head)._replace(details=_Attributes(head))

    @cached_property
    def _policy(self) -> str:
        return str((self._optional("get_bucket_policy") or {}).get("Policy") or "{}")

    def guards_alike(self, key: str, other: str) -> bool:
        return not s3_copies.singles_out(self._policy, *(f"{self.root.host}/{k}" for k in (key, other)))

    def why_unreadable(self, files: Sequence[Entry]) -> str | None:
        def ask(file: Entry) -> str | None:
            head = self._call("head_object", Key=file.key)
            return s3_copies.archive_of(head) and s3_copies.archived(self.url(file.key), head)

        cold = [file for file in files if file.storage_class in (*s3_copies.ARCHIVES, "INTELLIGENT_TIERING")]
        causes = list(filter(None, concurrently(ask, cold)))
        more = f" ({len(causes) - 1} more of its objects are archived too)" if causes[1:] else ""
        return causes[0] + more if causes else None

    def _ensure_readable(self, file: Entry) -> None:
        if cause := self.why_unreadable([file]):
            raise StoreError(f"{self.title}: {cause}.")

    def pages(
        self, prefix: str, after: str = "", size: int = PAGE_SIZE
    ) -> Iterator[tuple[list[Entry], bool]]:
        position = {"StartAfter": after} if after else {}
        start = prefix if self.lists_in_order else prefix[: prefix.rfind("/") + 1]
        while True:
            try:
                page = self._call("list_objects_v2", Prefix=start, MaxKeys=size, **position)
            except FileNotFoundError:
                raise LookupError(f"there is no bucket {self.root.host}") from None
            items = [item for item in page.get("Contents", ()) if item["Key"].startswith(prefix)]
            yield [_entry(item["Key"], item["Size"], item) for item in items], page["IsTruncated"]
            if not page["IsTruncated"]:
                return
            position = {"ContinuationToken": page["NextContinuationToken"]}

    def has_md5_tag(self, file: Entry) -> bool:
        if self._tags_are_md5 is None:  # listings don't say, so one object speaks for its bucket
            head = self._call("head_object", Key=file.key)
            has_own_key = "kms" in head.get("ServerSideEncryption", "") or "SSECustomerAlgorithm" in head
            self._tags_are_md5 = self.lists_in_order and not has_own_key
        return self._tags_are_md5 and "-" not in file.tag

    def read(self, file: Entry, start: int, end: int) -> bytes:
        self._ensure_readable(file)

        async def get() -> bytes:
            attempts_left = _ATTEMPTS
            while True:
                answer = await self.fs._call_s3(
                    "get_object",
                    Bucket=self.root.host,
                    Key=file.key,
                    Range=f"bytes={start}-{end - 1}",
                    IfMatch=file.version,
                )
                try:
                    return bytes(await answer["Body"].read())
                except Exception:  # botocore's retries end where the body begins
                    if not (attempts_left := attempts_left - 1):
                        raise
                finally:
                    answer["Body"].close()

        return bytes(import_extra("fsspec.asyn", "s3").sync(self.fs.loop, get))

    def put(self, source: IO[bytes], size: int, key: str) -> None:
        self._missing.discard(key)
        kind, compression = mimetypes.guess_type(posixpath.basename(key))
        headers: Options = {"ContentType": kind} if kind and not compression else {}
        headers = s3_copies.parked(
            {**headers, **self._given("ContentType", "ACL", "StorageClass", "Metadata")}, key
        )
        if size <= PART_SIZE:
            self._call("put_object", Key=key, Body=source.read(), **headers)
            return
        reading = threading.Lock()

        def send(span: Span, **part: Any) -> Any:
            with reading:
                source.seek(span[0])
                body = source.read(span[1] - span[0])
            return self._call("upload_part", Body=body, **part)

        self._in_parts(key, _spans(size), send, headers)

    def _given(self, *names: str) -> Options:
        return {name: self.given[name] for name in names if name in self.given}

    def _acl_of(self, file: Entry) -> Options | None:
        """Look-alikes fail at this in many ways. Without it a copy is private, and no data is lost."""
        if self._has_acls:
            try:
                return dict(self._call("get_object_acl", Key=file.key))
            except Exception as error:
                self._has_acls = not is_refusal(error)
        return None

    def _attributes_of(self, file: Entry) -> Options:
        if isinstance(file.details, _Attributes):
            return file.details.headers
        return s3_copies.attributes(self._call("head_object", Key=file.key))

    def copy_file(self, file: Entry, key: str, is_version: bool) -> None:
        self._ensure_readable(file)
        acl = self._acl_of(file) if is_version else None
        # The ACL for new objects may be wider than this one's. Buckets may insist on the owner's.
        is_narrowed = acl is not None or (is_version and TRASH_FOLDER in key.split("/"))
        takes_acl = not is_narrowed or self.given.get("ACL") == "bucket-owner-full-control"
        headers = {
            **({"StorageClass": "STANDARD"} if is_version and "StorageClass" in self.given else {}),
            **(self._given("ACL") if takes_acl else {}),
            **({} if is_version else self._given("StorageClass")),
            **self._attributes_of(file),
        }
        headers = s3_copies.parked(headers, key)
        if acl and (grants := s3_copies.grants(acl)):
            with suppress(PermissionError):  # to read an ACL is not yet to set one
                self._copy(
                    file, key, {name: value for name, value in headers.items() if name != "ACL"} | grants
                )
                return
        self._copy(file, key, headers)

    def _copy(self, file: Entry, key: str, headers: Options) -> None:
        source = {f"CopySource{name}": value for name, value in self._given(*_CUSTOMER_KEY).items()}
        source["CopySource"] = {"Bucket": self.root.host, "Key": file.key}
        source["is_slow"] = file.size > _LARGEST_PROMPT_COPY  # the answer comes when all is copied
        spans = self._spans_of(file)
        if not spans and file.size <= _LARGEST_PLAIN_COPY:
            self._call("copy_object", Key=key, MetadataDirective="REPLACE", **source, **headers)
            return

        def send(span: Span, **part: Any) -> Any:
            whole = span == (0, file.size)  # S3 refuses a range of a small object
            part_range = {} if whole else {"CopySourceRange": f"bytes={span[0]}-{span[1] - 1}"}
            return self._call("upload_part_copy", **source, **part_range, **part)["CopyPartResult"]

        if tags := (self._optional("get_object_tagging", Key=file.key) or {}).get("TagSet"):
            headers = {
                **headers,
                "Tagging": urlencode([(tag["Key"], tag["Value"]) for tag in tags], quote_via=quote),
            }
        self._in_parts(key, spans or _spans(file.size), send, headers)

    def _spans_of(self, file: Entry) -> list[Span]:
        """The parts that an object was uploaded in, if the server tells. A copy in these keeps the ETag."""
        count = file.tag.partition("-")[2]
        if not count.isdecimal() or not file.size:
            return []

        def head(number: int) -> Any:
            return self._call("head_object", Key=file.key, PartNumber=number)

        if "PartsCount" not in head(1):
            return []
        spans = [(0, 0)]
        for part in concurrently(head, range(1, int(count) + 1)):
            spans.append((spans[-1][1], spans[-1][1] + part["ContentLength"]))
        return spans[1:] if spans[-1][1] == file.size else []

    def _in_parts(self, key: str, spans: list[Span], send: Callable[..., Any], headers: Options) -> None:
        # Parts are invisible but billed. A temporary file leads to them after a kill.
        home = hiding.usable_home(self, key)
        note = home is not None and below(home, f"{TRASH_FOLDER}/{temporary_name(UPLOAD_NOTE)}")
        upload = self._call("create_multipart_upload", Key=key, **headers)["UploadId"]

        def part(number: int) -> Options:
            sent = send(spans[number - 1], Key=key, UploadId=upload, PartNumber=number)
            return {"PartNumber": number, "ETag": sent["ETag"]}

        try:
            if note:
                text = f"{upload}\n{key}".encode()
                self.put(io.BytesIO(text), len(text), note)
            parts = {"Parts": concurrently(part, range(1, len(spans) + 1), _PARTS_AT_ONCE)}
            self._call(
                "complete_multipart_upload", is_slow=True, Key=key, UploadId=upload, MultipartUpload=parts
            )
        except BaseException:
            with suppress(Exception):
                self._call("abort_multipart_upload", Key=key, UploadId=upload)
                if note:
                    self._call("delete_object", Key=note)
            raise
        if note:
            with suppress(Exception):  # the object is published, so nothing may fail now
                self._call("delete_object", Key=note)

    def delete_files(self, keys: Sequence[str]) -> None:
        for key in keys:
            is_note = key.endswith(UPLOAD_NOTE) and temporary_owner(posixpath.basename(key))
            if is_note and (note := self.stat(key)):
                upload, _, uploaded_key = self.read_whole(note).decode().partition("\n")
                with suppress(FileNotFoundError, PermissionError):
                    self._call("abort_multipart_upload", Key=uploaded_key, UploadId=upload)
        if len(keys) == 1:
            self._call("delete_object", Key=keys[0])
            return
        for start in range(0, len(keys), _MOST_DELETES):
            objects = [{"Key": key} for key in keys[start : start + _MOST_DELETES]]
            answer = self._call("delete_objects", Delete={"Objects": objects, "Quiet": True})
            for failure in answer.get("Errors", ()):  # these come with status 200
                raise OSError(f"{failure.get('Key')}: {failure.get('Code')}")
