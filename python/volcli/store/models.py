"""Fitted models other than the network, kept so that each is trained once."""

import datetime as dt
import hashlib
import inspect
from pathlib import Path

from volcli import _core
from volcli.core.atomic import replacing
from volcli.core.errors import UsageError
from volcli.core.plain import NotPlain, from_bytes, to_bytes
from volcli.features.history import History
from volcli.models.protocol import Fitted, Model
from volcli.store.home import home


def train_once(model: Model, history: History) -> Fitted:
    """The model fitted to the history: loaded if it is stored, and else trained, and stored if it can be."""
    path = _path_of(model, history)
    if path and path.exists():
        try:
            saved = from_bytes(path.read_bytes())
        except ValueError:
            path.unlink(missing_ok=True)  # It is only a copy of what training gives.
        else:
            return model.load(saved)
    fitted = model.train(history)
    if not hasattr(fitted, "calibrate"):
        raise UsageError(f"{model.name}'s train returned {fitted!r}.", "Return an object that has a calibrate method.")
    if path and (saved := model.save(fitted)) is not None:
        try:
            content = to_bytes(saved)
        except NotPlain as error:
            raise UsageError(
                f"{model.name}'s save returned a {error}.", "Return arrays, numbers, text, dates, lists and dicts."
            ) from None
        with replacing(path) as draft:
            draft.write_bytes(content)
    return fitted


def _path_of(model: Model, history: History) -> Path | None:
    """A file named by the model's code, its options and the history. None where a change could go unnoticed."""
    kind = type(model)
    if kind.save is Model.save:
        return None
    options = {name: value for name, value in vars(model).items() if name not in ("threads", "watch")}
    try:
        code = [inspect.getsource(inspect.getmodule(base) or base) for base in kind.__mro__ if issubclass(base, Model)]
        start = history.dates()[0] if len(history.dates()) else dt.date.min
        key = to_bytes([_core.VERSION, kind.__qualname__, code, options, start, history.fingerprint()])
    except (OSError, TypeError):
        return None
    return home() / "models" / f"{hashlib.sha256(key).hexdigest()[:20]}.safetensors"
