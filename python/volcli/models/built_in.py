"""The built-in models by name. Nothing heavy is imported here, so that `--help` can list them."""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from volcli.models.protocol import Model

_PLACES = {
    "mixture": "mixture:Mixture",
    "svi": "slices:Svi",
    "heston": "heston:Heston",
    "heston-slices": "heston:HestonSlices",
    "nowcast": "nowcast:Nowcast",
    "snapshot": "day_network:DayNetwork",
    "pca": "pca:Pca",
    "linear": "slices:Linear",
    "mlp": "mlp.plugin:Mlp",
}
"""The module and the class of each built-in model."""


class _BuiltIn(Mapping[str, "type[Model]"]):
    """The classes by name. Each is imported when it is asked for, as loading all takes longer than a fit."""

    def __getitem__(self, name: str) -> "type[Model]":
        return resolve_name(f"volcli.models.{_PLACES[name]}")

    def __iter__(self) -> Iterator[str]:
        return iter(_PLACES)

    def __len__(self) -> int:
        return len(_PLACES)


MODELS = _BuiltIn()
