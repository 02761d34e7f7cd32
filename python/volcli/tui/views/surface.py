"""View 3: a surface in three dimensions, as a heat map, or as smiles."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from rich.console import RenderableType
from textual.binding import Binding

from volcli.api.models import MODELS
from volcli.api.surfaces import fit
from volcli.data.dataset import Dataset
from volcli.domain.day import Day
from volcli.domain.errors import StoreError
from volcli.domain.memo import Memo
from volcli.domain.surface import Surface
from volcli.domain.units import DAYS_PER_YEAR, POINTS, Floats
from volcli.models.linear import Linear
from volcli.models.network import ACTIVATIONS
from volcli.runs.run import Run
from volcli.tui.controls import DAY_KEYS, PLAY_KEYS, DayControls, PlayControls
from volcli.tui.keys import key
from volcli.tui.labels import run_labels
from volcli.tui.layout import WIDE, one_line, side_by_side, stacked
from volcli.tui.session import version
from volcli.tui.view import Host
from volcli.views.parts import heading
from volcli.views.smiles import extent, mesh, miss_chart, smile_chart, vol_map, wireframe

_MODES = ("3D", "map", "smiles")
_SOURCES = ("run", *(name for name in MODELS if name != "mlp"))
_MOST_DEPTH = 4


@dataclass(frozen=True)
class _Shown:
    dataset: Dataset
    day: Day
    surface: Surface
    label: str
    about: str


def _mesh_by_root_of_time(shown: _Shown, shape: tuple[int, int]) -> tuple[Floats, Floats, Floats]:
    """Rows lie closer at short expiries, where vols change fastest."""
    (first, last), ks = extent(shown.day)
    strikes, roots, vols = mesh(lambda k, root: shown.surface.iv(k, root**2), (first**0.5, last**0.5), ks, shape)
    return strikes, roots**2 / DAYS_PER_YEAR, vols


class SurfaceView(DayControls, PlayControls):
    TITLE = "Surface"
    FOLLOWS_RUNS = True
    KEYS: ClassVar[Sequence[Binding]] = [
        key("v", "mode", "View", "3D, heat map or smiles"),
        key("m", "source", "Model", "The selected run, or another model"),
        *PLAY_KEYS,
        key("a", "vary(1, 0)", "Act", "The same run with the next activation"),
        key("l", "vary(0, 1)", "Depth", "The same run with another layer"),
        key("right", "turn(15, 0)", help="Turn and tilt; on smiles, the expiry", shown="arrows"),
        key("left", "turn(-15, 0)"),
        key("up", "turn(0, 10)"),
        key("down", "turn(0, -10)"),
        *DAY_KEYS,
    ]
    mode = source = 0
    turn, tilt = 35, 25
    expiry: int | None = None
    _expiry_shown = 0
    _run: str | None = None
    _variant: tuple[str, str] | None = None
    """The run that was varied, and its variant."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._fits, self._pictures = Memo[Surface](), Memo[RenderableType](1)
        self._varying = threading.Lock()

    def draw(self, width: int, height: int) -> RenderableType:
        shown = self._shown()
        title = heading(f"{shown.label} on {shown.day.date}", shown.about, simulated=shown.dataset.simulated)
        look = (
            title.plain,
            version(shown.dataset),
            self._run,
            self.mode,
            self.turn,
            self.tilt,
            self.expiry,
            width,
            height,
        )
        return stacked(one_line(title), self._pictures.get(look, lambda: self._picture(shown, width, height)))

    def _shown(self) -> _Shown:
        runs = self.session.shown_runs() if _SOURCES[self.source] == "run" else []
        self._run = self._variant_of(runs[0]) if runs else None
        if self._run:
            replay = self.session.replay(self._run)
            day, epochs, spec = self.session.day(replay.dataset), replay.epochs(), replay.record.spec
            position = self.position(epochs)
            seen = "a day it never saw" if day.date > replay.record.trained_until else "a training day"
            label = run_labels([replay.run])[0]
            with suppress(StoreError):  # Damage to another marked run need not hide this one.
                label = run_labels([replay.run, *map(Run, runs[1:])])[0]
            elsewhere = f"{replay.dataset.name}, " * (replay.dataset.name != self.session.data)
            return _Shown(
                replay.dataset,
                day,
                replay.surface(day, position),
                label,
                f"{elsewhere}epoch {epochs[position]}/{spec.epochs}, {seen}",
            )
        dataset, name = self.session.dataset(self.watch), _SOURCES[self.source or 1]
        day = self.session.day(dataset)
        surface = self._fits.get(
            (version(dataset), day.date, name),
            lambda: fit(day.date, name, data=dataset.name, watch=self.watch).surface,
        )
        return _Shown(dataset, day, surface, name, dataset.name)

    def _variant_of(self, origin: str) -> str:
        return self._variant[1] if self._variant and self._variant[0] == origin else origin

    def _picture(self, shown: _Shown, width: int, height: int) -> RenderableType:
        day, mode = shown.day, _MODES[self.mode]
        # The market sets the scale, so that it stays put while a network converges.
        market = mesh(Linear().calibrate(day).iv, *extent(day), (9, 9))[2]
        if mode == "map":
            shape = min(height - 4, 14), min((width - 6) // 6, 17)
            return replace(
                vol_map("Implied vol", _mesh_by_root_of_time(shown, shape)), limits=(market.min(), market.max())
            )
        taus = np.unique(day.column("tau"))
        self._expiry_shown = (
            int(np.argmin(np.abs(taus - 30 / 365))) if self.expiry is None else min(self.expiry, len(taus) - 1)
        )
        quotes = day.scored(shown.surface).filter(tau=taus[self._expiry_shown])
        vols = POINTS * quotes["iv"].to_numpy()
        smile = replace(
            smile_chart(day, shown.surface, taus[self._expiry_shown], "model"),
            y_range=(0.85 * vols.min(), 1.08 * vols.max()),
        )
        miss = miss_chart(quotes, "model_iv", "model")
        if mode == "smiles":
            return stacked(smile, (miss, 2 * height // 5))
        solid = replace(
            wireframe("Implied vol", mesh(shown.surface.iv, *extent(day), (25, 33))),
            turn=self.turn,
            tilt=self.tilt,
            z_range=(0.9 * market.min(), 1.05 * market.max()),
        )
        return solid if width < WIDE else side_by_side(solid, stacked(smile, miss), ratios=(3, 2))

    def action_mode(self) -> None:
        self.mode = (self.mode + 1) % len(_MODES)

    def action_source(self) -> None:
        self.source = ((self.source if self._run else self.source or 1) + 1) % len(_SOURCES)

    def action_turn(self, turn: int, tilt: int) -> None:
        if _MODES[self.mode] == "smiles":
            self.expiry = self._expiry_shown = max(self._expiry_shown + (1 if turn + tilt > 0 else -1), 0)
        else:
            self.turn, self.tilt = (self.turn + turn) % 360, min(max(self.tilt + tilt, 5), 85)

    def action_vary(self, act: int, depth: int) -> None:
        def vary() -> str:
            # A second press starts from what the first one made.
            with self._varying:
                if not (runs := self.session.shown_runs()):
                    return f"There is no run on {self.session.data} to vary. Press n to train one."
                replay = self.session.replay(self._variant_of(runs[0]))
                spec, widths = replay.record.spec, replay.record.spec.arch.split("x")
                widths = widths[:1] if depth and len(widths) >= _MOST_DEPTH else widths + widths[-1:] * depth
                activation = ACTIVATIONS[(ACTIVATIONS.index(spec.act) + act) % len(ACTIVATIONS)]
                # The variant becomes the newest run, which must not take its origin's place as the default.
                self.session.selected = self.session.selected if self.session.marked else runs[0]
                name = replay.variant("x".join(widths), activation, self.watch)
                self._variant, self.source = (runs[0], name), 0
            return ""

        self.host.in_background(vary)
