"""Naming runs by what tells them apart."""

from collections.abc import Mapping, Sequence
from operator import itemgetter

from volcli.runs.run import Run

_SPEAK_FOR_THEMSELVES = ("arch", "act", "dataset", "recipe", "features", "id")


def short_id(name: str) -> str:
    """The end of a run's name, which commands accept in its place."""
    return name[-6:]


def telling_fields(rows: Sequence[Mapping[str, object]], fields: Sequence[str]) -> list[str]:
    """Shape and activation, then each field that parts rows which those before it leave alike."""

    def kinds(names: Sequence[str]) -> int:
        return len(set(map(itemgetter(*names), rows)))

    chosen = ["arch", "act"]
    for name in fields:
        if kinds([*chosen, name]) > kinds(chosen):
            chosen.append(name)
    return chosen


def run_labels(runs: Sequence[Run]) -> list[str]:
    rows = [{**vars(run.record.spec), "dataset": run.record.dataset, "id": short_id(run.name)} for run in runs]
    fields = telling_fields(rows, ["dataset", *(rows[0] if rows else ())])
    return [
        " ".join(
            str(row[name]) if name in _SPEAK_FOR_THEMSELVES else f"{name.replace('_', ' ')} {row[name]}"
            for name in fields
        )
        for row in rows
    ]
