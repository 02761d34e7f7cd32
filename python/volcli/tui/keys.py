"""A table of keys drives the actions, the footer and the help."""

from collections.abc import Iterable

from textual.actions import parse
from textual.binding import Binding


def key(keys: str, action: str, label: str = "", help: str = "", shown: str | None = None) -> Binding:
    """A key's binding. With a `label` it is in the footer, and with `help` in the help."""
    return Binding(keys, action, label, show=bool(label), tooltip=help, key_display=shown)


def press(target: object, bindings: Iterable[Binding], pressed: str) -> bool:
    """Calls the target's `action_` method for the key, and says whether it has one."""
    for binding in bindings:
        if pressed in binding.key.split(","):
            _, name, arguments = parse(binding.action)
            getattr(target, f"action_{name}")(*arguments)
            return True
    return False
