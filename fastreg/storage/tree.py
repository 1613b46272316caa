"""Turns objects into JSON and a list of arrays, and back.

None, booleans, finite numbers, text and lists stand for themselves. Anything else is a JSON object
whose "is" says what it is.
"""

import math
from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any, NoReturn

import numpy as np

from fastreg.kernels.arrays import Numbers
from fastreg.storage.kinds import class_named, name_of

COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}


class NeedsArgumentError(Exception):
    """The file is sound, but lacks code that its model cannot work without."""


class NotSaved:
    """Stands for a parameter that held code, which a fitted model needs only to fit again."""

    def __init__(self, argument: str, description: str) -> None:
        self.argument, self.description = argument, description

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            f"{self.argument} was a {self.description}, which files do not hold; "
            f"pass {self.argument}= to load or set_params"
        )

    __iter__ = split = fit = __call__

    def __repr__(self) -> str:
        return f"<{self.description}, not saved>"


class Encoder:
    def __init__(self) -> None:
        self.arrays: list[Numbers] = []

    def encode(self, value: Any, argument: str = "") -> Any:
        """`argument` names the nearest field that holds `value`."""
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"is": "float", "text": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufUO":
            return self._array(value, argument)
        if (name := name_of(type(value))) is not None:
            return self._record(name, value)
        if isinstance(value, list):
            return [self.encode(item, argument) for item in value]
        if isinstance(value, Mapping):
            return {"is": "dict", "items": self.encode(list(map(list, value.items())), argument)}
        if isinstance(value, range):
            return {"is": "range", "items": [value.start, value.stop, value.step]}
        for name, collection in COLLECTIONS.items():
            if isinstance(value, collection):
                return {"is": name, "items": self.encode(list(value), argument)}
        if argument and (plain := _plain_column(value)) is not None:
            return self.encode(plain, argument)
        if not argument:
            raise TypeError(f"cannot save a {type(value).__name__}, which is not a fastreg class")
        description = value.description if isinstance(value, NotSaved) else type(value).__name__
        return {"is": "code", "argument": argument, "description": description}

    def _array(self, array: Numbers, argument: str) -> Any:
        node = {"shape": list(array.shape), "writeable": array.flags.writeable}
        if array.dtype.kind in "UO":
            return {"is": "objects", "items": self.encode(array.ravel().tolist(), argument), **node}
        # Kernels ask for one order or the other.
        order = "F" if array.flags.fnc else "C"
        flat = array.astype(array.dtype.newbyteorder("<"), copy=False).ravel(order)  # type: ignore[arg-type]
        self.arrays.append(flat)
        index = len(self.arrays) - 1
        return {"is": "array", "index": index, "dtype": flat.dtype.str, "order": order, **node}

    def _record(self, name: str, value: Any) -> Any:
        arguments = {key: getattr(value, key) for key in signature(class_named(name)).parameters}
        node = {"is": "record", "class": name, "arguments": self._fields(arguments)}
        if hasattr(value, "_saved_state"):
            node["state"] = self._fields(value._saved_state())
        return node

    def _fields(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {key: self.encode(value, key) for key, value in fields.items()}


def _plain_column(value: Any) -> Any:
    """A series or index as a list, or as a dict if text labels it; None for anything else."""
    if len(getattr(value, "shape", ())) != 1 or not hasattr(value, "to_list"):
        return None
    labels = list(value.keys()) if hasattr(value, "keys") else [None]
    named = all(isinstance(label, str) for label in labels)
    return dict(zip(labels, value.to_list(), strict=True)) if named else value.to_list()


class Decoder:
    def __init__(self, read_array: Callable[[int, int], bytes], given: Mapping[str, Any]) -> None:
        self.read_array, self.given = read_array, given
        self.used: set[str] = set()
        self.arrays_read: set[int] = set()

    def decode(self, node: Any, is_parameter: bool = False) -> Any:
        """An estimator's parameters and a report's fields may be left `NotSaved`; no others."""
        if isinstance(node, list):
            return [self.decode(item, is_parameter) for item in node]
        if not isinstance(node, dict):
            return node
        items = self.decode(node.get("items"), is_parameter)
        match node["is"]:
            case "float":
                return float(node["text"])
            case "dict":
                return dict(items)
            case "range":
                return range(*items)
            case "objects":
                return _shaped(np.fromiter(items, object, len(items)), node)
            case "array":
                return self._array(node)
            case "record":
                return self._record(node)
            case "code":
                return self._code(node["argument"], node["description"], is_parameter)
            case name:
                return COLLECTIONS[name](items)

    def _array(self, node: Any) -> Numbers:
        dtype = np.dtype(node["dtype"])
        if dtype.kind not in "biuf" or node["index"] in self.arrays_read:
            raise ValueError(f"array {node['index']} is described wrongly")
        self.arrays_read.add(node["index"])
        n_bytes = math.prod(map(int, node["shape"])) * dtype.itemsize
        stored = np.frombuffer(self.read_array(node["index"], n_bytes), dtype)
        return _shaped(stored.astype(dtype.newbyteorder("=")), node)

    def _record(self, node: Any) -> Any:
        kind = class_named(node["class"])
        is_estimator = hasattr(kind, "get_params")
        only_describes = getattr(kind, "_runs_no_code", False)
        value = kind(**self._fields(node["arguments"], only_describes or is_estimator))
        if hasattr(value, "_saved_state"):
            vars(value).update(self._fields(node["state"], False))
        return value

    def _fields(self, nodes: Mapping[str, Any], are_parameters: bool) -> dict[str, Any]:
        """What is given again stands for the whole field, even if that was a list of functions."""
        given = {key for key in self.given.keys() & nodes.keys() if _holds_code(nodes[key])}
        self.used |= given
        return {
            key: self.given[key] if key in given else self.decode(node, are_parameters)
            for key, node in nodes.items()
        }

    def _code(self, argument: str, description: str, is_parameter: bool) -> Any:
        if is_parameter:
            return NotSaved(argument, description)
        raise NeedsArgumentError(
            f"holds a model whose {argument} was a {description}; files hold no code, so give it "
            f"again: load(path, {argument}=...)"
        )


def _holds_code(node: Any) -> bool:
    """Outside any record, whose own fields are given apart."""
    if isinstance(node, list):
        return any(map(_holds_code, node))
    return isinstance(node, dict) and (node["is"] == "code" or _holds_code(node.get("items")))


def _shaped(flat: Numbers, node: Any) -> Numbers:
    array = flat.reshape(node["shape"], order=node.get("order", "C"))
    array.flags.writeable = node["writeable"]
    return array
