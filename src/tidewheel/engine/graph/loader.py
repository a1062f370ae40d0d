"""Tasks and `Config` values as the ledger names them, and the way back."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module

from xxhash import xxh3_64_hexdigest

from tidewheel._core.redaction import MASK, TAGGED, known_secrets, redact, redact_parameter
from tidewheel._core.renames import current_name
from tidewheel._core.signature import identity_text, public_text
from tidewheel._core.structure import flatten
from tidewheel._core.unmasking import learn_urls_in, unmasked
from tidewheel._witness.reads.content import names_a_credential
from tidewheel.engine.ledger.masking import masked
from tidewheel.engine.ledger.rows import Record, TaskRef
from tidewheel.errors import GraphError
from tidewheel.local_target import LocalTarget
from tidewheel.parameter.base import ParameterVisibility
from tidewheel.task import Task
from tidewheel.task_register import Register

_PRIVATE, _PUBLIC = ParameterVisibility.PRIVATE, ParameterVisibility.PUBLIC
_LONGEST_SHOWN = 100
_SECRETS = known_secrets()


def reference_to(task: Task) -> TaskRef:
    signature, params, period = task.task_signature(), {}, None
    for name, parameter in signature.stored:
        text = public_text(parameter, task.param_kwargs[name])
        params[name] = _stored_text(text) if _SECRETS else text
    try:
        if start := task.period_start():
            period = start.timestamp()
    except (OverflowError, ValueError, OSError):  # date.min and date.max, used as "always"
        pass
    return TaskRef(task.task_id, task.task_module, signature.family, params, period)


def _stored_text(text: str) -> str:
    """A value that merely equals a short secret, as a user name may, is in the task's id anyway."""
    return text if not _SECRETS or text in _SECRETS else redact_parameter(text)


def label_of(task: Task) -> str:
    label = repr(task)
    for name, parameter in task.get_params():
        value = task.param_kwargs[name]
        label = label.replace(
            f"{name}={identity_text(parameter, value)}", f"{name}={public_text(parameter, value)}"
        )
    return redact(label)


class TaskLoader:
    """Makes tasks and `Config` values again from their names in the ledger."""

    def __init__(self) -> None:
        self._classes: dict[tuple[str, str], type[Task]] = {}
        self._config: dict[tuple[str, str, str], list[str] | None] = {}

    def _class(self, module: str, family: str) -> type[Task]:
        if (module, family) not in self._classes:
            try:
                if module not in sys.modules:
                    import_module(module)
            except ModuleNotFoundError:
                pass  # the class may have moved to a module that is loaded
            self._classes[module, family] = Register.get_task_cls(current_name(family), module)
        return self._classes[module, family]

    def yields_of(self, parent: Task, record: Record) -> tuple[list[Task], str | None]:
        """The tasks that `parent` yielded, and why if some cannot be made again."""
        tasks, lost = [], None
        texts = (text for fields in record.yields for text in TaskRef(*fields).params.values())
        if any(TAGGED in text and TAGGED in unmasked(text) for text in texts):
            with suppress(Exception):  # signed URLs usually come from an input; if not, `lost` says so
                learn_urls_in(each.path for each in flatten(parent.input()) if isinstance(each, LocalTarget))
        for fields in record.yields:
            try:
                tasks.append(self.task(TaskRef(*fields), parent))
            except GraphError as error:
                lost = str(error)
        return tasks, lost

    def task(self, ref: TaskRef, parent: Task | None = None) -> Task:
        """Raises GraphError if the code no longer makes that task. `parent` may supply its secrets."""
        try:
            cls = self._class(ref.module, ref.family)
            if parent is not None and "<locals>" in cls.__qualname__:
                cls = _made_with(type(parent), cls)
            # A masked value was never stored; the settings may supply it again.
            texts = {name: unmasked(text) if MASK in text else text for name, text in ref.params.items()}
            params = {name: text for name, text in texts.items() if MASK not in text}
            if parent is not None:
                params.update(_unstored_values(cls, ref, parent))
            task = cls.from_str_params(cls.task_signature().omitted | params)
        except Exception as error:
            raise _cannot_be_made(ref, error) from None
        if task.task_id != ref.key:
            raise _cannot_be_made(ref, "its parameters have changed.")
        return task

    def config_for_record(self, reads: Mapping[tuple[str, str, str], str]) -> list[list[str]]:
        return [self._config_entry(*place, text) for place, text in sorted(reads.items())]

    def changed_config(self, recorded: Sequence[Sequence[str]]) -> list[str]:
        return [f"{then[1]}.{then[2]}" for then in recorded if self._config_now(then)[3] != then[3]]

    def current_config(self, recorded: Sequence[Sequence[str]]) -> list[list[str]]:
        return [list(self._config_now(then)) for then in recorded]

    def config_change(self, recorded: Sequence[Sequence[str]], name: str) -> str:
        """As in " from 0.19 to 0.2", with as much of it as is known and may be shown."""
        for then in recorded:
            if f"{then[1]}.{then[2]}" == name:
                old, new = then[4:], self._config_now(then)[4:]
                if new and list(old) != list(new):
                    return f" from {old[0]} to {new[0]}" if old else f" to {new[0]}"
        return ""

    def _config_now(self, then: Sequence[str]) -> Sequence[str]:
        module, family, name = place = then[0], then[1], then[2]
        if place not in self._config:
            try:
                parameter = self._class(module, family).task_signature().parameters[name]
                now = self._config_entry(*place, identity_text(parameter, parameter.fallback(family, name)))
            except Exception:  # gone or unreadable: the task's code or its next run will say so
                now = None
            self._config[place] = now
        return self._config[place] or then

    def _config_entry(self, module: str, family: str, name: str, text: str) -> list[str]:
        entry = [module, family, name, _digest(text)]
        with suppress(Exception):  # a class that cannot be found again may have made it private
            is_public = self._class(module, family).task_signature().parameters[name].visibility == _PUBLIC
            if is_public and not names_a_credential(name) and len(text) <= _LONGEST_SHOWN:
                shown = redact(text)
                entry += [] if MASK in shown else [shown if shown.isprintable() and shown else repr(shown)]
        return entry


def _cannot_be_made(ref: TaskRef, cause: object) -> GraphError:
    if lost := [name for name, text in ref.params.items() if TAGGED in unmasked(text)]:
        cause = (
            f"the credential in '{lost[0]}' is not stored. Keep it in an environment variable or in the "
            "settings, where it is found again."
        )
    return GraphError(redact(f"{ref} cannot be made again from its record: {cause}"))


def _unstored_values(cls: type[Task], ref: TaskRef, parent: Task) -> dict[str, str]:
    """The parent's values for what was masked or left out: by how they look when masked, else by name."""
    own = {
        name: (
            parameter.serialize(value := parent.param_kwargs[name]),
            _stored_text(public_text(parameter, value)),
        )
        for name, parameter in parent.get_params()
    }
    found = {
        name: own[name][0] for name in cls.get_param_names(True) if name not in ref.params and name in own
    }
    for name, stored in masked(ref.params).items():
        alike = [
            text
            for other, (text, shown) in sorted(own.items(), key=lambda p: p[0] == name)
            if shown == stored
        ]
        if MASK in stored and alike:
            found[name] = alike[-1]
    return found


def _made_with(parent: type[Task], cls: type[Task]) -> type[Task]:
    """A function that is called twice makes two classes of each name. This is the one from `parent`'s call."""
    position = {id(other): n for n, other in enumerate(Register.classes)}

    def namesakes(one: type[Task]) -> list[type[Task]]:
        return [
            c
            for c in Register.classes
            if (c.__module__, c.__qualname__) == (one.__module__, one.__qualname__)
        ]

    parents, children = namesakes(parent), namesakes(cls)
    if len(parents) == len(children):
        return children[parents.index(parent)]
    return min(children, key=lambda child: abs(position[id(child)] - position[id(parent)]))


def _digest(text: str) -> str:
    return xxh3_64_hexdigest(text.encode(errors="replace"))
