"""Config files: a YAML (or JSON) mapping of settings. Nothing in one is evaluated."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from ..errors import CanterError, FileError, SettingError

LARGEST_FILE = 2**18  # bytes
DEEPEST = 32  # levels of nesting
MOST_VALUES = 100_000  # with every alias written out


class _Constructor(SafeConstructor):
    """Leaves a date as the text that was typed."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read_config(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from None
    values = parse_yaml(data, str(path))
    if not isinstance(values, dict):
        raise FileError(f"{path} must hold settings, one 'name: value' to a line")
    return canonical(values)


def parse_yaml(data: bytes | str, source: str) -> Any:
    if len(data) > LARGEST_FILE:
        raise FileError(f"{source} is over {LARGEST_FILE:,} bytes, the limit")
    try:
        yaml = YAML(typ="safe", pure=True)
        yaml.max_depth, yaml.Constructor = DEEPEST, _Constructor
        root = yaml.compose(data)
        _check_size(root, source)  # before aliases and merges are expanded
        return None if root is None else yaml.constructor.construct_document(root)
    except CanterError:
        raise
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = " ".join(str(error.problem or error.context).split())[:200]
        if "depth" in problem:
            problem = f"nested over {DEEPEST} levels deep, the limit"
        if "\xa0" in (getattr(error.problem_mark, "buffer", None) or ""):
            problem += " (the text has a non-breaking space: type a plain one)"
        raise FileError(f"{source}{line}: {problem}") from None
    except Exception as error:  # undecodable bytes and the like
        raise FileError(f"{source} is not YAML: {' '.join(str(error).split())[:200]}") from None


def _check_size(root: Node | None, source: str) -> None:
    waiting, count = [(root, 0)], 1
    while waiting:
        node, depth = waiting.pop()
        children = node.value if isinstance(node, SequenceNode) else []
        if isinstance(node, MappingNode):
            children = [child for pair in node.value for child in pair]
        count += len(children)
        if count > MOST_VALUES or depth > DEEPEST:
            raise FileError(
                f"{source} expands to over {MOST_VALUES:,} values or {DEEPEST} levels, the limits"
            )
        waiting += [(child, depth + 1) for child in children]


def canonical(values: Mapping[Any, Any]) -> dict[str, Any]:
    """`Learning-Rate` and `learning rate` are both `learning_rate`."""
    result = {}
    for key, value in values.items():
        name = "_".join(str(key).lower().replace("-", " ").split())
        if name in result:
            raise SettingError(f"{name} is given twice")
        result[name] = value
    return result


def to_yaml(values: Mapping[str, Any]) -> bytes:
    yaml, text = YAML(typ="safe", pure=True), io.BytesIO()
    yaml.default_flow_style = None
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(dict(values), text)
    return text.getvalue()
