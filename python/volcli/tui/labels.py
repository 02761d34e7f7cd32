"""The labels of snapshots, and of runs by what tells them apart."""

from collections.abc import Mapping, Sequence
from operator import itemgetter

from rich.text import Text

from volcli.market.snapshot import Snapshot
from volcli.models.mlp.plugin import recorded_spec
from volcli.store.runs import Run
from volcli.views.parts import heading, moment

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


def run_labels(runs: Sequence[Run], named_beside: str = "") -> list[str]:
    """Each network's settings, as far as they tell it from the others. `named_beside` is one that the caller shows."""
    rows = [
        {**vars(recorded_spec(run.record.options)), "dataset": run.record.dataset, "id": short_id(run.name)}
        for run in runs
    ]
    fields = telling_fields(rows, ["dataset", *(rows[0] if rows else ())])
    return [
        " ".join(
            str(row[name]) if name in _SPEAK_FOR_THEMSELVES else f"{name.replace('_', ' ')} {row[name]}"
            for name in fields
            if name != named_beside
        )
        for row in rows
    ]


def snapshot_label(day: Snapshot) -> str:
    """A snapshot's name, with its time if it is not a close."""
    return moment(day.symbol, day.date, day.instant if day.is_intraday else None)


def runs_heading(title: str, runs: Sequence[Run], chosen: int, most: int) -> Text:
    """A heading that names the runs' own data sets, and says if there is no room for some runs."""
    datasets = {run.record.dataset: run.record.simulated for run in runs}
    is_mixed = len(set(datasets.values())) > 1
    names = " and ".join(
        f"{name} (simulated)" if is_mixed and simulated else name for name, simulated in datasets.items()
    )
    about = "mark runs in view 1 to compare" if chosen == 1 else ""
    if chosen > most:
        about = f"first {most} of {chosen} marked"
    return heading(f"{title} on {names}", about, simulated=all(datasets.values()))
