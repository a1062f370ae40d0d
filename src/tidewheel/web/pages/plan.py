"""Backfill, rerun, accept and clean: from the address to the tasks, their plan and the command."""

import shlex

from tidewheel._core.redaction import redact
from tidewheel._core.signature import public_text
from tidewheel.configuration import ABSENT
from tidewheel.errors import GraphError, UsageError
from tidewheel.kinds.time.calendar import date_parameter_name, task_period, task_zone
from tidewheel.operations.advice import stretches_of
from tidewheel.operations.neighbours import periods_in
from tidewheel.operations.project.catalog import calendar_grain
from tidewheel.operations.project.imports import import_modules
from tidewheel.operations.selection import Selection
from tidewheel.operations.variants import Window
from tidewheel.parameter.base import ParameterVisibility
from tidewheel.periods import read_date
from tidewheel.web.messages import Answer
from tidewheel.web.pages.calendar import USUAL_DAYS, VARIANTS_EXAMINED_FOR_A_FILTER, days_up_to, survey, today
from tidewheel.web.pages.concerns import trouble_of
from tidewheel.web.pages.plans import plan_to_accept, plan_to_clean, plan_to_run
from tidewheel.web.pages.search import Search, has_variants
from tidewheel.web.pages.visit import NotFoundError, Visit

_COMMANDS = {"backfill": "run", "rerun": "rerun", "accept": "accept", "clean": "clean"}
_DEFAULT_AGE = "90d"
_MOST_PERIODS = 20_000
_ANY = "any"


def _whole_row(selection: Selection) -> Selection:
    """All periods of one row. Defaults are spelled out, since to `clean` an absent value means any."""
    cls, params = selection.cls, dict(selection.params)
    for name, parameter in cls.task_signature().parameters.items():
        if name == date_parameter_name(cls) or not parameter.significant:
            params.pop(name, None)
        elif name not in params and parameter.visibility != ParameterVisibility.PRIVATE:
            default = parameter.fallback(cls.get_task_family(), name)
            if default is not ABSENT:
                params[name] = "" if default is None else redact(public_text(parameter, default))
    return Selection(cls, params)


def _window(selection: Selection) -> Window | None:
    if not selection.first:
        return None
    zone = task_zone(selection.cls)
    return Window(
        read_date(selection.first, zone).start_time, read_date(selection.last or today(), zone).end_time
    )


def _with_range(selection: Selection, first: str | None, last: str | None) -> Selection:
    selection = selection._replace(first=first or None, last=last or None)
    if (window := _window(selection)) and periods_in(selection.cls, window) > _MOST_PERIODS:
        raise UsageError(f"That is over {_MOST_PERIODS:,} periods. Choose fewer, or use the command line.")
    return selection


def _across_rows(visit: Visit, among: Selection, like: str) -> tuple[Selection, list[str]]:
    """The tasks of all rows that match the search, if they are in the trouble `like`. Also gives notes."""
    cls, search = among.cls, Search(visit.query.get("q", "").split(), dict(among.params))
    if calendar_grain(cls) and not among.first:
        raise UsageError("Choose the first period of the range.")
    window = _window(among) or days_up_to(today(), USUAL_DAYS)
    found = survey([cls], window, visit.settings, search, VARIANTS_EXAMINED_FOR_A_FILTER)
    cells = [cell for row in found.rows if search.matches(row.label) for cell in row.cells]
    in_range = {ref.key for ref in among.among([cell.report.ref for cell in cells])}
    reports = [
        cell.report for cell in cells if cell.report.key in in_range and like in (_ANY, trouble_of(cell))
    ]
    parts = [
        Selection(cls, params, first=str(periods[0]), last=str(periods[-1]))
        if periods
        else Selection(cls, params)
        for params, periods in stretches_of(reports)
    ]
    if not parts:
        nothing = (
            f"No task of {cls.get_task_family()} fits that choice now. The calendar has them as they are."
        )
        raise UsageError("\n".join([nothing, *found.errors.values(), *found.notes]))
    return parts[0]._replace(others=tuple(parts[1:])), found.notes


def _words(verb: str, selection: Selection, module: str, age: str | None, with_missing: bool) -> list[str]:
    """The command line that means this selection. Each value is joined to its flag, so it stays a value."""
    family, names = selection.cls.get_task_family(), selection.cls.task_signature().parameters
    parts = (selection, *selection.others)
    taken = [name for part in parts for name in part.params if name in ("module", "json", "help")]
    taken += [name for name in ("yes", "older_than") if age and name in names]
    taken += ["with_missing"] if with_missing and "with_missing" in names else []
    taken += [
        name for name, end in (("from", selection.first), ("to", selection.last)) if end and name in names
    ]
    if taken:
        raise UsageError(
            f"The parameter '{taken[0]}' of {family} is named like an option that this command needs. "
            "Rename it. For 'from' and 'to', one period at a time also works."
        )
    words = [_COMMANDS[verb], family, *[f"--module={module}"] * bool(module)]
    words += [f"--older-than={age}", "--yes"] if age else ["--with-missing"] * with_missing
    for part in parts:
        words += ["--and"] * (part is not selection)
        words += [f"--{name}={end}" for name, end in (("from", part.first), ("to", part.last)) if end]
        words += [f"--{name.replace('_', '-')}={text}" for name, text in part.params.items()]
    return words


def show(visit: Visit) -> Answer:
    verb, settings = visit.question.path["verb"], visit.settings
    if verb not in _COMMANDS:
        raise NotFoundError(f"There is no action '{verb}'. There are: {', '.join(_COMMANDS)}.")
    selection, like = visit.selection(), visit.query.get("like", "")
    if like:  # an absent value means any, so a default must stay
        selection = Selection(selection.cls, visit.parameters())
    first, last, older = (visit.query.get(name, "").strip() for name in ("from", "to", "older"))
    age = older or _DEFAULT_AGE if verb == "clean" else None
    with_missing = verb == "rerun" and bool(visit.choice("missing", ("", "made")))
    plan, words, error, shown, is_helped_by_making = None, [], None, (first, last), False
    notes: list[str] = []
    can_clean = like in ("", _ANY) and not visit.query.get("q")
    try:
        import_modules(settings)  # the command needs all of them, though the other pages do not
        if age and not can_clean:
            raise UsageError("Clean covers whole rows, whatever their state. Choose Range on a row.")
        if age:
            chosen = selection if like else _whole_row(selection)
        else:
            chosen = _with_range(selection, first, last)
            chosen, notes = _across_rows(visit, chosen, like) if like else (chosen, [])
        words = _words(verb, chosen, visit.project.module, age, with_missing)
        if age:
            plan = plan_to_clean(chosen, age, settings)
        else:
            tasks = chosen.tasks()
            if not chosen.has_periods and (period := task_period(tasks[0])):
                shown = (period.label, period.label)
            if verb == "accept":
                plan = plan_to_accept(tasks, settings)
            else:
                plan = plan_to_run(tasks, settings, verb == "rerun", with_missing)
            if plan.lacking and not with_missing and verb == "rerun":
                other = plan_to_run(tasks, settings, redo=True, with_missing=True)
                is_helped_by_making = other.frees_any_of(plan)
    except (UsageError, GraphError) as problem:
        plan, error = None, str(problem)
    if plan and (launch := visit.launch(plan, words)):
        return launch
    date_name = date_parameter_name(selection.cls) if calendar_grain(selection.cls) else None
    return visit.page(
        "plan.html",
        400 if error else 200 if visit.question.confirmed is None else 409,
        verb=verb,
        verbs=[other for other in _COMMANDS if other != "clean" or (date_name and can_clean)],
        which={"like": like, "q": like and visit.query.get("q")},
        has_other_rows=not like and date_name and has_variants(selection.cls),
        age=age,
        older=older,
        with_missing=with_missing,
        is_helped_by_making=is_helped_by_making,
        family=selection.cls.get_task_family(),
        params=selection.params,
        others={name: text for name, text in selection.params.items() if name != date_name},
        has_periods=date_name is not None,
        first=first,
        last=last,
        shown=shown,
        plan=plan and plan._replace(notes=[*notes, *plan.notes]),
        digest=plan.digest(words) if plan else "",
        error=error,
        command=shlex.join(["tidewheel", *words]),
    )
