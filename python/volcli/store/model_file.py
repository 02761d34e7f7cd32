"""A trained model as one safetensors file: weights by layer, and everything else in its metadata."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from volcli.core.atomic import replacing
from volcli.models.mlp.anchored import Anchored
from volcli.models.mlp.anchors import Anchors
from volcli.models.mlp.classic import Classic
from volcli.models.mlp.inputs import Seen
from volcli.models.mlp.intervals import Intervals
from volcli.models.mlp.model import Mlp
from volcli.models.network import Network
from volcli.store.home import Format


def recipe_to_json(recipe: Classic | Anchored) -> dict[str, Any]:
    return {"name": type(recipe).__name__.lower(), **asdict(recipe)}


def recipe_from_json(stored: dict[str, Any]) -> Classic | Anchored:
    fields: dict[str, Any] = {**stored, "seen": Seen(**stored["seen"])}
    if fields.pop("name") == "classic":
        return Classic(**fields)
    return Anchored(Anchors(**fields.pop("anchors")), **fields)


def write_model(path: Path, model: Mlp, stored_as: Format) -> None:
    assert model.intervals
    tensors = {
        f"member{member}.layer{layer}.{name}": tensor
        for member, parameters in enumerate(model.members)
        for layer, pair in enumerate(model.network.split(parameters))
        for name, tensor in zip(("weight", "bias"), pair, strict=True)
    }
    about = {
        "format": stored_as.version,
        "network": {name: getattr(model.network, name) for name in ("inputs", "hidden", "activation")},
        "members": len(model.members),
        "recipe": recipe_to_json(model.recipe),
        "intervals": asdict(model.intervals),
    }
    with replacing(path) as draft:
        draft.write_bytes(save(tensors, {"volcli": json.dumps(about)}))


def read_model(path: Path, stored_as: Format) -> Mlp:
    with stored_as.reading(path):
        try:
            with safe_open(path, "numpy") as file:
                about = json.loads(file.metadata()["volcli"])
                stored_as.check(path, about["format"])
                network = Network(**about["network"] | {"hidden": tuple(about["network"]["hidden"])})
                layers = [
                    [f"member{member}.layer{layer}" for layer in range(len(network.layers))]
                    for member in range(about["members"])
                ]
                members = [
                    network.join(
                        [(file.get_tensor(f"{name}.weight"), file.get_tensor(f"{name}.bias")) for name in names]
                    )
                    for names in layers
                ]
        except SafetensorError as error:
            raise ValueError(error) from error
        return Mlp(
            recipe_from_json(about["recipe"]),
            network,
            np.stack(members).reshape(-1, network.size),
            Intervals(**about["intervals"]),
        )
