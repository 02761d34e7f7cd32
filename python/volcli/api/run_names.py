"""The names of runs, by which a stored one is found and reused."""

import datetime as dt
import hashlib

from volcli import _core
from volcli.features.history import Past
from volcli.models.mlp.spec import TrainSpec
from volcli.store.runs import Run


def name_prefix(spec: TrainSpec) -> str:
    return f"{spec.arch[:30]}-{spec.act}-"


def data_key(past: Past, last: dt.date) -> tuple[object, ...]:
    """All of a data set that decides a run on its days up to `last`. The symbol chooses the anchor."""
    return past.dataset.name, past.dataset.symbol, past.dataset.venue.calendar, past.fingerprint(last)


def run_for(spec: TrainSpec, *depends_on: object) -> Run:
    """Named by all that decides it, so that a run that is already there can stand in for training it again."""
    digest = hashlib.sha256(repr((_core.VERSION, spec, *depends_on)).encode()).hexdigest()
    return Run(name_prefix(spec) + digest[:10])
