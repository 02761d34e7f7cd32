"""View 3: a surface in three dimensions, as a heat map, or as smiles."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import ClassVar

from rich.console import RenderableType
from textual.binding import Binding

from volcli.api.fit import day_and_model
from volcli.charts.solid import TILT, TURN
from volcli.core.errors import StoreError
from volcli.core.memo import Memo
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.models.network import ACTIVATIONS
from volcli.models.registry import MODELS
from volcli.store.datasets import Dataset
from volcli.store.runs import Run
from volcli.training.replay import Replay
from volcli.tui.controls import DAY_KEYS, PLAY_KEYS, ExpiryControls, PlayControls
from volcli.tui.keys import key
from volcli.tui.labels import run_labels
from volcli.tui.layout import WIDE, one_line, side_by_side, stacked
from volcli.tui.session import version
from volcli.tui.view import Host
from volcli.tui.views.surface_charts import SurfaceCharts
from volcli.views.parts import heading

_MODES = ("3D", "map", "smiles")
_SOURCES = ("run", *(name for name in MODELS if name != "mlp"))
_MOST_DEPTH = 4


class SurfaceView(ExpiryControls, PlayControls):
    TITLE = "Surface"
    FOLLOWS_RUNS = True
    KEYS: ClassVar[Sequence[Binding]] = [
        key("v", "mode", "View", "3D, heat map or smiles"),
        key("m", "source", "Model", "The selected run, or another model"),
        *PLAY_KEYS,
        key("a", "vary(1, 0)", "Act", "Train the run again with the next activation, as a helper"),
        key("l", "vary(0, 1)", "Depth", "Train the run again with another layer, as a helper"),
        key("right", "turn(15, 0)", help="Turn and tilt; on smiles, the expiry", shown="arrows"),
        key("left", "turn(-15, 0)"),
        key("up", "turn(0, 10)"),
        key("down", "turn(0, -10)"),
        *DAY_KEYS,
    ]
    mode = source = 0
    turn, tilt = TURN, TILT
    _shows_run = False
    _variant: tuple[str, str] | None = None
    """The run that was varied, and its variant."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._fits, self._varying = Memo[Surface](), threading.Lock()

    def draw(self, width: int, height: int) -> RenderableType:
        runs, dataset = self._runs(), self.dataset()
        self._shows_run = bool(runs)
        day = self.session.day(dataset)
        if runs:
            surface, label, about = self._replayed(runs, day)
        else:
            label, about = _SOURCES[self.source or 1], dataset.name
            surface = self._fitted(dataset, day, label)
        charts = SurfaceCharts(day, surface, self._fitted(dataset, day, "linear"))
        title = heading(f"{label} on {day.date}", about, simulated=dataset.simulated)
        return stacked(one_line(title), self._picture(charts, width, height))

    def _runs(self) -> list[str]:
        return self.session.shown_runs() if _SOURCES[self.source] == "run" else []

    def dataset(self) -> Dataset:
        return self._replay(runs[0]).dataset if (runs := self._runs()) else super().dataset()

    def _replay(self, origin: str) -> Replay:
        return self.session.replay(self._variant[1] if self._variant and self._variant[0] == origin else origin)

    def _replayed(self, runs: list[str], day: Snapshot) -> tuple[Surface, str, str]:
        """The first run's surface at the current epoch, what tells it from the others, and a word about it."""
        replay = self._replay(runs[0])
        position = self.position(epochs := replay.epochs())
        label = run_labels([replay.run])[0]
        with suppress(StoreError):  # Damage to another marked run need not hide this one.
            label = run_labels([replay.run, *map(Run, runs[1:])])[0]
        elsewhere = "" if replay.dataset.name == self.session.data else f"{replay.dataset.name}, "
        seen = f"a {use} day" if (use := replay.use_of(day.date)) else "a day it never saw"
        about = f"{elsewhere}epoch {epochs[position]}/{replay.record.spec.epochs}, {seen}"
        return replay.surface(day, position), label, about

    def _fitted(self, dataset: Dataset, day: Snapshot, model: str) -> Surface:
        return self._fits.get(
            (version(dataset), day.date, model),
            lambda: day_and_model(dataset, day.date, model, None, None, self.watch)[1].calibrate(day),
        )

    def _picture(self, charts: SurfaceCharts, width: int, height: int) -> RenderableType:
        if (mode := _MODES[self.mode]) == "map":
            return charts.heat_map(width, height)
        if mode == "3D" and width < WIDE:
            return charts.solid(self.turn, self.tilt)
        smile, miss = charts.smiles(self.tau(charts.day))
        if mode == "smiles":
            return stacked(smile, (miss, 2 * height // 5))
        return side_by_side(charts.solid(self.turn, self.tilt), stacked(smile, miss), ratios=(3, 2))

    def action_mode(self) -> None:
        self.mode = (self.mode + 1) % len(_MODES)

    def action_source(self) -> None:
        self.source = ((self.source if self._shows_run else self.source or 1) + 1) % len(_SOURCES)

    def action_turn(self, turn: int, tilt: int) -> None:
        if _MODES[self.mode] == "smiles":
            self.action_expiry(1 if turn + tilt > 0 else -1)
        else:
            self.turn, self.tilt = (self.turn + turn) % 360, min(max(self.tilt + tilt, 5), 85)

    def action_vary(self, act: int, depth: int) -> None:
        def vary() -> str:
            # A second press starts from what the first one made.
            with self._varying:
                if not (runs := self.session.shown_runs()):
                    return f"There is no run on {self.session.data} to vary. Press n to train one."
                replay = self._replay(runs[0])
                spec, widths = replay.record.spec, replay.record.spec.arch.split("x")
                if depth:
                    widths = widths[:1] if len(widths) >= _MOST_DEPTH else [*widths, widths[-1]]
                activation = ACTIVATIONS[(ACTIVATIONS.index(spec.act) + act) % len(ACTIVATIONS)]
                name = replay.variant("x".join(widths), activation, self.watch)
                self._variant, self.source = (runs[0], name), 0
            return ""

        self.host.in_background(vary)
