"""State as plain data: nested dicts and lists of numbers, text, arrays and tensors."""

from typing import Any, ClassVar

import numpy as np


class Stateful:
    """Gives `state_dict` and `load_state_dict` to a class that names its state in `saved`.

    An attribute may be plain data, a NumPy or torch generator, anything with a `state_dict`,
    or a dict of these. A subclass lists only what it adds. A part that is switched off is None,
    and a state need not mention it.
    """

    saved: ClassVar[tuple[str, ...]] = ()

    def _saved_names(self) -> list[str]:
        return [name for cls in type(self).__mro__ for name in vars(cls).get("saved", ())]

    def state_dict(self) -> dict[str, Any]:
        """Arrays are shared with the object, not copied: write them out before it moves on."""
        return {name: _state_of(getattr(self, name)) for name in self._saved_names()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in self._saved_names():
            if name in state or getattr(self, name) is not None:
                setattr(self, name, _restored(getattr(self, name), state[name]))


def _state_of(part: Any) -> Any:
    if hasattr(part, "state_dict"):
        return part.state_dict()
    if isinstance(part, np.random.Generator):
        return part.bit_generator.state
    if hasattr(part, "get_state"):
        return part.get_state()
    if isinstance(part, dict):
        return {key: _state_of(value) for key, value in part.items()}
    return part


def _restored(part: Any, state: Any) -> Any:
    if hasattr(part, "load_state_dict"):
        part.load_state_dict(state)
    elif isinstance(part, np.random.Generator):
        part.bit_generator.state = state
    elif hasattr(part, "set_state"):
        part.set_state(state)
    elif hasattr(part, "copy_"):  # a tensor keeps its device
        part.copy_(state)
    elif isinstance(part, dict):
        return {key: _restored(part.get(key), value) for key, value in state.items()}
    else:
        return state
    return part
