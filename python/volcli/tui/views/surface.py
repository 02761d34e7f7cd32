"""View 3: a surface as a solid, as a heat map, or as smiles."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from rich.console import RenderableType
from textual import events
from textual.binding import BindingType

from volcli.charts.heatmap import AROUND_A_MAP, TALLEST_CELL
from volcli.charts.lines import LineChart
from volcli.core.defaults import TILT, TURN
from volcli.core.errors import StoreError
from volcli.core.memo import Memo
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface, with_model_vols
from volcli.models.built_in import MODELS
from volcli.models.network import ACTIVATIONS
from volcli.models.registry import default_model
from volcli.store.datasets import Dataset
from volcli.store.runs import Run
from volcli.training.replay import Replay
from volcli.training.retraining import day_and_model
from volcli.tui.controls import PlayControls, SmileControls
from volcli.tui.keys import DAY_KEYS, PLAY_KEYS, SMILE_KEYS, key
from volcli.tui.labels import run_labels, snapshot_label
from volcli.tui.layout import WIDE, Part, one_line, side_by_side, stacked
from volcli.tui.session import version
from volcli.views.parts import heading
from volcli.views.smiles import miss_chart, smile_chart
from volcli.views.solids import quoted_solid, vol_map, vol_range

if TYPE_CHECKING:
    from volcli.tui.app import Dashboard

_MODES = ("3D", "map", "smiles")
_SOURCES = ("run", *(name for name in MODELS if name != default_model().name))
_MOST_DEPTH = 4
_LEAST_SMILES = 8
"""The fewest lines below the heat map in which smiles are drawn."""
_DEGREES_A_COLUMN, _DEGREES_A_LINE = 2, 4


class SurfaceView(SmileControls, PlayControls):
    """A run's surface epoch by epoch, or another model's."""

    TITLE = "Surface"
    FOLLOWS_RUNS = True
    BINDINGS: ClassVar[list[BindingType]] = [
        key("v", "mode", "View", "Show the solid, the heat map or smiles"),
        key("m", "model", "Model", "Show the selected run, or the next model"),
        *PLAY_KEYS,
        key("a", "vary(1, 0)", "Act", "Train the run again with the next activation, as a helper"),
        key("l", "vary(0, 1)", "Depth", "Train the run again with another layer, as a helper"),
        key("left", "turn(-15, 0)", help="Turn, as does dragging; on smiles, the expiry", shown="left right"),
        key("right", "turn(15, 0)"),
        key("up", "turn(0, 10)", help="Tilt", shown="up down"),
        key("down", "turn(0, -10)"),
        *DAY_KEYS,
        *SMILE_KEYS,
    ]
    mode = model = 0
    turn, tilt = TURN, TILT
    _shows_run = False
    _variant: tuple[str, str] | None = None
    """The run that was varied, and its variant."""

    def __init__(self, dashboard: "Dashboard") -> None:
        super().__init__(dashboard)
        self._fits, self._varying = Memo[Surface](), threading.Lock()

    def draw(self, width: int, height: int) -> Sequence[Part]:
        runs, dataset = self._runs(), self.dataset()
        self._shows_run = bool(runs)
        day = self.session.day(dataset)
        if runs:
            surface, label, about = self._replayed(runs, day)
        else:
            label, about = _SOURCES[self.model or 1], dataset.name
            surface = self._fitted(dataset, day, label)
        title = heading(f"{label}, {snapshot_label(day)}", about, simulated=dataset.simulated)
        # The market's own surface sets the scales, so that they stay put while a network converges.
        limits = vol_range(day, self._fitted(dataset, day, "linear"))
        if _MODES[self.mode] == "map":
            return [one_line(title), *self._map(day, surface, limits, width, height - 1)]
        return [one_line(title), self._picture(day, surface, limits, width)]

    def _runs(self) -> list[str]:
        """The runs to show. One that the user did not choose gives way to another underlying that they did."""
        session = self.session
        runs = session.shown_runs() if _SOURCES[self.model] == "run" else []
        if runs and session.symbol and not (session.marked or session.selected):
            return runs if self._replay(runs[0]).dataset.symbol == session.symbol else []
        return runs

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
            others = [run for run in map(Run, runs[1:]) if run.record.has_snapshots]
            label = run_labels([replay.run, *others])[0]
        elsewhere = "" if replay.dataset.name == self.session.data else f"{replay.dataset.name}, "
        seen = f"a {use} day" if (use := replay.use_of(day.date)) else "a day it never saw"
        about = f"{elsewhere}epoch {epochs[position]}/{replay.record.epochs}, {seen}"
        return replay.surface(day, position), label, about

    def _fitted(self, dataset: Dataset, day: Snapshot, model: str) -> Surface:
        return self._fits.get(
            (version(dataset), day.instant, model),
            lambda: day_and_model(dataset, day.date, model, None, None, self.work_watch)[1].calibrate(day),
        )

    def _map(self, day: Snapshot, surface: Surface, limits: tuple[float, float], width: int, height: int) -> list[Part]:
        """The heat map, above the smiles if it leaves room for them."""
        vols = vol_map(day, surface, min(height - AROUND_A_MAP, 14), min((width - 6) // 6, 17))
        vols, rows = replace(vols, limits=limits), len(vols.rows)
        if (tall := min((height - AROUND_A_MAP - _LEAST_SMILES) // rows, TALLEST_CELL)) < 1:
            return [vols]
        return [(vols, tall * rows + AROUND_A_MAP), side_by_side(*self._smiles(day, surface))]

    def _picture(self, day: Snapshot, surface: Surface, limits: tuple[float, float], width: int) -> RenderableType:
        if _MODES[self.mode] == "smiles":
            return stacked(*self._smiles(day, surface))
        solid = self._solid(day, surface, limits)
        return solid if width < WIDE else side_by_side(solid, stacked(*self._smiles(day, surface)), ratios=(2, 1))

    def _solid(self, day: Snapshot, surface: Surface, limits: tuple[float, float]) -> RenderableType:
        z_range = 0.9 * limits[0], 1.05 * limits[1]
        return replace(quoted_solid(day, surface), turn=self.turn, tilt=self.tilt, z_range=z_range)

    def _smiles(self, day: Snapshot, surface: Surface) -> tuple[LineChart, LineChart]:
        """One expiry on the scale of its quotes, and the market less the surface there."""
        quotes = with_model_vols(day, surface).filter(tau=(tau := self.tau(day)))
        smile = smile_chart(day, surface, tau, "model", self.window)
        _, vols = replace(smile, series=[series for series in smile.series if series.kind == "dots"]).axes()
        held = replace(smile, y_range=(0.95 * vols.low, 1.03 * vols.high))
        return held, miss_chart(quotes, "model_iv", "model", self.window)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button and _MODES[self.mode] == "3D":
            self.action_turn(_DEGREES_A_COLUMN * event.delta_x, _DEGREES_A_LINE * event.delta_y)

    def action_mode(self) -> None:
        self.mode = (self.mode + 1) % len(_MODES)
        self.redraw()

    def action_model(self) -> None:
        self.model = ((self.model if self._shows_run else self.model or 1) + 1) % len(_SOURCES)
        self.redraw()

    def action_turn(self, turn: int, tilt: int) -> None:
        if _MODES[self.mode] == "smiles":
            self.action_expiry(1 if turn + tilt > 0 else -1)
        else:
            self.turn, self.tilt = (self.turn + turn) % 360, min(max(self.tilt + tilt, 5), 85)
            self.redraw()

    def action_vary(self, act: int, depth: int) -> None:
        def vary() -> str:
            # A second press starts from what the first one made.
            with self._varying:
                if not (runs := self.session.shown_runs()):
                    return f"There is no run on {self.session.data} to vary. Press n to train one."
                replay = self._replay(runs[0])
                spec, widths = replay.spec, replay.spec.arch.split("x")
                if depth:
                    widths = widths[:1] if len(widths) >= _MOST_DEPTH else [*widths, widths[-1]]
                activation = ACTIVATIONS[(ACTIVATIONS.index(spec.act) + act) % len(ACTIVATIONS)]
                name = replay.variant("x".join(widths), activation, self.work_watch)
                self._variant, self.model = (runs[0], name), 0
            return ""

        self.dashboard.in_background(vary)
