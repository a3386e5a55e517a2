"""How tuples, named tuples and dicts nest around the leaves of an element."""

from collections.abc import Iterator, Mapping
from typing import Any

from beam_tfrecord.batching._transpose import transpose_dicts, transpose_tuples
from beam_tfrecord.batching.sparse import is_sparse

Path = tuple[Any, ...]


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """The children by key, name or position. None for a leaf."""
    if isinstance(value, Mapping):
        return value
    if is_sparse(value):
        return None
    if hasattr(value, "_asdict"):  # A named tuple or a beam.Row.
        fields: Mapping[Any, Any] = value._asdict()
        return fields
    return dict(enumerate(value)) if isinstance(value, tuple) else None


def component_name(path: Path) -> str:
    if len(path) > 1:
        return f"component {'.'.join(map(str, path))!r}"
    return f"component {path[0] if path else 0!r}"


class Structure:
    """The nesting of one element, which all others must share."""

    def __init__(self, element: Any, path: Path = ()) -> None:
        fields = fields_of(element)
        self._path = path
        self._kind: Any = dict if isinstance(element, Mapping) else type(element)
        self.is_leaf = fields is None
        self._keys = tuple(fields or ())
        self._children = [Structure(child, (*path, key)) for key, child in (fields or {}).items()]
        self._flat = all(child.is_leaf for child in self._children)
        # The keys of a dict with nothing nested, which is the usual element.
        self.plain_keys = self._keys if self._flat and self._kind is dict else None

    def paths(self) -> list[Path]:
        if self.is_leaf:
            return [self._path]
        return [path for child in self._children for path in child.paths()]

    def split(self, elements: list[Any]) -> list[list[Any]]:
        """For each leaf, its value in every element."""
        if self.is_leaf:
            return [elements]
        if self._kind is dict:
            columns = transpose_dicts(elements, self._keys)
        else:
            columns = transpose_tuples(elements, self._kind, len(self._keys))
        if columns is None:
            rows = [self._fields(element, index) for index, element in enumerate(elements)]
            columns = [[row[key] for row in rows] for key in self._keys]
        if self._flat:
            return columns
        pairs = zip(self._children, columns, strict=True)
        return [leaves for child, column in pairs for leaves in child.split(column)]

    def build(self, leaves: Iterator[Any]) -> Any:
        """An element of this structure that holds the next of `leaves`."""
        if self.is_leaf:
            return next(leaves)
        children = leaves if self._flat else iter([child.build(leaves) for child in self._children])
        fields = dict(zip(self._keys, children))  # noqa: B905
        if self._kind is dict:
            return fields
        if not issubclass(self._kind, tuple):
            return self._kind(**fields)
        return getattr(self._kind, "_make", tuple)(fields.values())

    def spread(self, setting: Any, name: str, *, broadcast: bool = False) -> list[Any]:
        """A setting's value for each leaf. A dict may leave leaves out, which then get None."""
        if self.is_leaf and not isinstance(setting, Mapping):
            return [setting]
        fields = fields_of(setting)
        if setting is None or (fields is None and broadcast):
            return [setting] * len(self.paths())
        if type(setting) is tuple and len(setting) == len(self._keys) and self._kind is not dict:
            fields = dict(zip(self._keys, setting, strict=True))
        elif self.is_leaf or fields is None or type(setting) is tuple or fields.keys() - self._keys:
            raise ValueError(
                f"{name} must follow the structure of the elements, which have "
                f"{self._describe()}, but it has {setting!r} there"
            )
        return [
            value
            for key, child in zip(self._keys, self._children, strict=True)
            for value in child.spread(fields.get(key), name, broadcast=broadcast)
        ]

    def _fields(self, element: Any, index: int) -> Mapping[Any, Any]:
        fields = fields_of(element)
        if fields is None or fields.keys() != set(self._keys):
            raise ValueError(
                f"cannot batch elements of different structure: the first has {self._describe()}, "
                f"but element {index} has {Structure(element)._describe()}"
            )
        return fields

    def _describe(self) -> str:
        place = f" in {component_name(self._path)}" if self._path else ""
        if self.is_leaf:
            return f"a single value{place}"
        if self._kind is tuple:
            return f"a tuple of {len(self._keys)}{place}"
        return f"the fields {list(self._keys)}{place}"
