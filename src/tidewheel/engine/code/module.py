"""One module's source, cut into statements and indexed by the names that they bind."""

import ast
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from tidewheel._core.imported_source import Source
from tidewheel._core.struct import Struct
from tidewheel.engine.code.digests import digest_of
from tidewheel.engine.code.importing import check_source, outdated_imports, outdated_values
from tidewheel.engine.code.rules import Rules
from tidewheel.engine.code.syntax import (
    Function,
    Import,
    Syntax,
    dotted,
    imports_in,
    is_inert,
    last_name,
    walk,
)

BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")


class Statement:
    """A simple statement or a definition, with the `if`, `for` and `with` heads that it is under."""

    def __init__(self, node: ast.AST, heads: tuple[Any, ...], in_script_block: bool) -> None:
        self.node = node
        self.heads = heads
        self.in_script_block = in_script_block
        self.line: int = getattr(node, "lineno", 0)

    @cached_property
    def syntax(self) -> Syntax:
        return Syntax([*self.heads, self.node])

    def bound_names(self) -> list[str]:
        if isinstance(self.node, Function | ast.ClassDef):
            return [self.node.name]
        if isinstance(self.node, ast.Import | ast.ImportFrom):
            return [name for name, _ in imports_in(self.node)]
        targets: list[Any] = [*getattr(self.node, "targets", ())]
        targets += [getattr(self.node, field, None) for field in ("target", "optional_vars", "name")]
        names = []
        while targets:
            match targets.pop():
                case ast.Name(name):
                    names.append(name)
                case ast.Tuple(items) | ast.List(items):
                    targets += items
                case ast.Starred(item):
                    targets.append(item)
        return names


def _is_script_test(test: ast.AST) -> bool:
    match test:
        case ast.Compare(left, [ast.Eq()], [right]):
            return {getattr(side, "id", None) or getattr(side, "value", None) for side in (left, right)} == {
                "__name__",
                "__main__",
            }
    return False


def statements_in(
    body: Sequence[Any],
    is_script: bool = False,
    heads: tuple[Any, ...] = (),
    inside: bool = False,
    with_jumps: bool = False,
) -> Iterator[Statement]:
    """The statements that run with a module or class body. `inside` is within `if __name__ == "__main__"`."""

    def under(block: Sequence[Any], *more: Any) -> Iterator[Statement]:
        return statements_in(block, is_script, (*heads, *more), inside, with_jumps)

    def jumps(loop: ast.For | ast.While) -> list[Any]:
        """When a loop is cut short decides what all its statements do."""
        found = statements_in(loop.body) if with_jumps else ()
        return [[*s.heads, s.node] for s in found if isinstance(s.node, ast.Break | ast.Continue)]

    for node in body:
        match node:
            case ast.If(test) if _is_script_test(test):
                yield from (
                    statements_in(node.body, True, heads, True, with_jumps)
                    if is_script
                    else under(node.orelse)
                )
            case ast.If(test) if last_name(test) == "TYPE_CHECKING":
                yield from under(node.orelse)
            case ast.If(test) | ast.While(test):
                for named in walk(test):
                    if isinstance(named, ast.NamedExpr):
                        yield Statement(named, heads, inside)
                cuts = jumps(node) if isinstance(node, ast.While) else []
                yield from under(node.body, type(node).__name__, test, *cuts)
                yield from under(node.orelse, "else", test)
            case ast.For(target, items):
                yield Statement(ast.comprehension(target, items, [], 0), heads, inside)
                yield from under([*node.body, *node.orelse], "for", target, items, *jumps(node))
            case ast.With(items):
                yield from under(items)
                yield from under(node.body, "with", items)
            case ast.Try() | ast.TryStar():
                yield from under([*node.body, *node.orelse, *node.finalbody])
                for handler in node.handlers:
                    yield from under(handler.body, "except", handler.type)
            case ast.Match(subject, cases):
                for case in cases:
                    yield from under(case.body, "case", subject, case.pattern, case.guard)
            case ast.AnnAssign(value=None):
                pass
            case _ if not is_inert(node):
                yield Statement(node, heads, inside)


class Site(Struct):
    """Where a class or function is written."""

    node: Any
    outer: tuple[Any, ...]
    """The functions around it."""

    def holds(self, line: int) -> bool:
        first = min(node.lineno for node in (self.node, *getattr(self.node, "decorator_list", ())))
        return bool(first <= line <= self.node.end_lineno)


class Module:
    def __init__(
        self,
        name: str,
        package: str,
        folders: Sequence[str] | None,
        source: Source | None,
        namespace: Mapping[str, Any] | None,
        rules: Rules,
        cells: ast.Module | None = None,
    ) -> None:
        self.name = name
        self.package = package
        self.folders = folders
        """Where its submodules are, if it is a package."""
        self.source = source
        self.namespace = namespace
        """None if it is not imported yet."""
        self.mismatch: str | None = None
        self.tree = self._parse(source) if source else cells or ast.Module([], [])
        self.is_notebook = cells is not None
        is_script = namespace is not None and namespace.get("__name__") == "__main__"
        self.statements = list(statements_in(self.tree.body, is_script, with_jumps=rules.sees_indirect_use))
        self._written: dict[ast.AST, list[Any]] = {}
        self.definitions: dict[str, list[Statement]] = {}
        self.imports: dict[str, list[tuple[Import, Statement]]] = {}
        for statement in self.statements:
            if isinstance(statement.node, ast.Import | ast.ImportFrom):
                for bound, origin in imports_in(statement.node):
                    self.imports.setdefault(bound, []).append((origin, statement))
            else:
                for bound in statement.bound_names():
                    self.definitions.setdefault(bound, []).append(statement)
        origins = (
            (bound, "." * origin.level + origin.module, name)
            for bound, [*_, (origin, _)] in self.imports.items()
            for name in origin.names
            if bound not in self.definitions
        )
        live = namespace or {}
        self.mismatch = (
            self.mismatch or outdated_imports(self.imports, live) or outdated_values(origins, live)
        )

    def _parse(self, source: Source) -> ast.Module:
        try:
            with warnings.catch_warnings(action="ignore"):  # importing it warns already
                tree = ast.parse(source.text)
            if self.namespace is not None:
                check_source(source, tree, self.namespace)
        except (SyntaxError, ValueError, RecursionError):
            self.mismatch = digest_of([source.text.hex()])
            return ast.Module([], [])
        self.mismatch = source.mismatch
        return tree

    def replace_body(self, definition: Any, body: list[Any]) -> None:
        self._written.setdefault(definition, definition.body)
        definition.body = body

    def as_written(self, definition: Any) -> list[Any]:
        """The body of a function or class, with its logging."""
        return self._written.get(definition) or list(definition.body)

    @cached_property
    def attribute_values(self) -> dict[tuple[str, str], list[ast.AST]]:
        """By class and name: the methods, and what an attribute is set to in the class or on `self`."""
        found: dict[tuple[str, str], list[ast.AST]] = {}
        for cls in (s.node for s in self.statements if isinstance(s.node, ast.ClassDef)):
            for member in self.as_written(cls):
                is_method = isinstance(member, Function)
                if is_method:
                    found.setdefault((cls.name, member.name), []).append(member)
                for node in (
                    (n for top in self.as_written(member) for n in walk(top)) if is_method else [member]
                ):
                    match node:
                        case ast.Assign([target], value) | ast.AnnAssign(target, _, value) if value:
                            chain = dotted(target)
                            if chain and chain[:-1] == (("self",) if is_method else ()):
                                found.setdefault((cls.name, chain[-1]), []).append(value)
        return found

    def mentions(self, *words: bytes) -> bool:
        """A quick look at the text, which saves searching the syntax of most modules."""
        return any(word in self.source.text for word in words) if self.source else self.is_notebook

    @cached_property
    def sites(self) -> dict[str, list[Site]]:
        """Every class and named function, by qualified name."""
        found: dict[str, list[Site]] = {}
        pending: list[tuple[Any, str, tuple[Any, ...]]] = [(self.tree, "", ())]
        while pending:
            node, prefix, outer = pending.pop()
            if isinstance(node, Function | ast.ClassDef):
                found.setdefault(prefix + node.name, []).append(Site(node, outer))
                is_class = isinstance(node, ast.ClassDef)
                prefix += node.name + ("." if is_class else ".<locals>.")
                outer = outer if is_class else (*outer, node)
            for block in BLOCKS:
                pending += [(child, prefix, outer) for child in getattr(node, block, ())]
        return found

    @cached_property
    def class_names(self) -> set[str]:
        return {s.node.name for s in self.statements if isinstance(s.node, ast.ClassDef)}

    def every_import(self) -> Iterator[Import]:
        """Those inside functions too."""
        pending: list[Any] = [self.tree]
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Import):
                yield from (Import(0, alias.name, ()) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (origin for _, origin in imports_in(node))
            elif hasattr(node, "body") or hasattr(node, "cases"):
                pending += [child for block in BLOCKS for child in getattr(node, block, ())]

    @cached_property
    def lambdas(self) -> dict[int, list[ast.Lambda]]:
        found: dict[int, list[ast.Lambda]] = {}
        for node in walk(self.tree):
            if isinstance(node, ast.Lambda):
                found.setdefault(node.lineno, []).append(node)
        return found
