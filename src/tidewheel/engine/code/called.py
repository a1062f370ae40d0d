"""Of all that a task's work reaches, what it may call: a helper class counts only by the methods that are named."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from tidewheel.engine.code.bodies import Body
from tidewheel.engine.code.pieces import Piece, Pieces
from tidewheel.engine.code.project import Outside
from tidewheel.engine.code.syntax import Function, Import, last_name

_PLAIN = frozenset({"object", "ABC", "Generic", "Protocol", "NamedTuple", "dataclass"})
_PLAIN |= {
    "property",
    "cached_property",
    "staticmethod",
    "classmethod",
    "cache",
    "lru_cache",
    "contextmanager",
}
_BY_COMPUTED_NAME = frozenset(
    {"getattr", "__subclasses__", "methodcaller", "attrgetter", "getmembers", "vars"}
)


def called_from(
    pieces: Pieces, members: Mapping[str, Sequence[Piece]], entries: Collection[str]
) -> tuple[set[Piece], set[str]] | None:
    """The pieces, and the names of the task's `members` among them. None if it may call methods by any name."""
    met: set[Piece] = set()
    called: set[Piece] = set()
    helpers: list[Body] = []
    names = set(entries)
    while pending := [piece for piece in _named(pieces, members, helpers, names) if piece not in met]:
        for piece in pending:
            if piece in met:
                continue
            met.add(piece)
            if piece.class_name and _is_plain(pieces, piece):
                helpers += pieces.bodies_named(piece.module, piece.class_name)
                continue
            if any(syntax.last_names & _BY_COMPUTED_NAME for syntax in piece.syntaxes):
                return None
            called.add(piece)
            names.update(_attributes_in(pieces, piece))
            pending += [linked for _, linked in piece.links]
    return called, names & members.keys()


def _named(
    pieces: Pieces, members: Mapping[str, Sequence[Piece]], helpers: Sequence[Body], names: set[str]
) -> Iterator[Piece]:
    yield from (piece for name in names & members.keys() for piece in members[name])
    for body in helpers:
        for name, statements in body.members.items():
            node = statements[-1].node
            is_method = isinstance(node, Function) and _PLAIN.issuperset(map(last_name, node.decorator_list))
            if name in names or name.startswith("__") or not is_method:
                names |= pieces.siblings(body, name)
                yield pieces.member(body, name)


def _is_plain(pieces: Pieces, piece: Piece) -> bool:
    """No library's base class or decorator may call its methods."""
    project = pieces.project
    for module, name in project.lineage(piece.module, piece.class_name):
        node = module.definitions[name][-1].node
        outer = [chain[-1] for chain, base in project.bases(module, name) if isinstance(base, Outside)]
        if not _PLAIN.issuperset([*outer, *map(last_name, getattr(node, "decorator_list", ()))]):
            return False
    return True


def _attributes_in(pieces: Pieces, piece: Piece) -> Iterator[str]:
    """But not those of a library's module: `json.load` is no call of the task's own `load`."""
    for syntax in piece.syntaxes:
        yield from syntax.own_attributes | syntax.loose_attributes | syntax.named_attributes
        of_libraries, of_others = set[str](), set[str]()
        for use, _ in syntax.uses:
            is_outside = pieces.project.outside_names(piece.module, use)
            (of_libraries if is_outside else of_others).update(
                use.names if isinstance(use, Import) else use[1:]
            )
        yield from syntax.attributes - (of_libraries - of_others)
