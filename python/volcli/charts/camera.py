"""A view of a box from outside, and of what a field of heights within it shows to each pixel.

The box's own coordinates run from 0 to 1. The projection is parallel, so that a column of pixels looks along one
line of the floor, and what is hidden is found for all columns at once with a running maximum.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import numpy.typing as npt

_TALLNESS = 0.8
"""The height of the box, against the diagonal of its floor."""
_STEPS_A_PIXEL = 1.5
_NEAR_ENOUGH = 0.04
"""How far behind the surface a point may lie, as a share of the box's depth, and still count as on it."""


@dataclass(frozen=True)
class Sight:
    """What each pixel shows, in rows that run downward."""

    is_top: np.ndarray
    is_wall: np.ndarray
    """Whether it shows a side of the block, between the floor and the edge of the surface."""
    x: np.ndarray
    y: np.ndarray
    depth: np.ndarray
    """The depth buffer: the distance of what it shows, or infinity for nothing."""

    def shows(self, across: np.ndarray, up: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """Whether each projected point is in view. One that is within a pixel under the surface counts as on it."""
        height, width = self.depth.shape
        rows = (((1 - up) * height).astype(np.int64) - 1).clip(0, height - 1)
        columns = (across * width).astype(np.int64).clip(0, width - 1)
        return np.asarray(depth <= self.depth[rows, columns] + _NEAR_ENOUGH)


@dataclass(frozen=True)
class Camera:
    """A direction to look from, in degrees. At a `turn` of 0, x runs to the right and y towards the viewer."""

    turn: float
    tilt: float
    frame: tuple[float, float, float, float] = (0, 1, 0, 1)
    """The left, right, bottom and top of the part of the picture that the box fills."""

    def project(self, x: npt.ArrayLike, y: npt.ArrayLike, z: npt.ArrayLike = 0) -> tuple[np.ndarray, ...]:
        """The points' places across and up the picture, and their depths, each from 0 to 1."""
        sine, cosine, span = self._heading
        right, near = np.asarray(x) - 0.5, np.asarray(y) - 0.5
        across, depth = 0.5 + (right * cosine - near * sine) / span, 0.5 - (near * cosine + right * sine) / span
        return self.frame[0] + across * (self.frame[1] - self.frame[0]), self._up(depth, np.asarray(z)), depth

    def see(self, heights: np.ndarray, width: int, height: int) -> Sight:
        """The view, in so many pixels, of a block whose top is `heights`, with a row for each y."""
        left, right = self.frame[:2]
        across = ((np.arange(width) + 0.5) / width - left) / (right - left)
        enters, leaves = self._crossing(across)
        steps = max(int(_STEPS_A_PIXEL * height), len(heights))
        depths = enters[:, None] + (leaves - enters)[:, None] * np.linspace(0, 1, steps)
        skyline = self._up(depths, sampled(heights, *self._floor_point(across[:, None], depths)))
        horizon = np.maximum.accumulate(skyline, axis=1)

        # A pixel shows the first step that rises to it. With each column lifted clear of the last, one search serves.
        up, columns = (1 - (np.arange(height) + 0.5) / height)[:, None], np.arange(width)
        found = np.searchsorted((horizon + 2 * columns[:, None]).ravel(), up + 2 * columns) - steps * columns
        is_block = (leaves > enters) & (found < steps) & (up >= self._up(enters, np.zeros(width)))
        after = found.clip(1, steps - 1)
        below, above = skyline[columns, after - 1], skyline[columns, after]
        step = np.where(found > 0, after - 1 + ((up - below) / np.maximum(above - below, 1e-9)).clip(0, 1), 0)
        depth = enters + (leaves - enters) * step / (steps - 1)
        x, y = self._floor_point(across, depth)
        return Sight(is_block & (found > 0), is_block & (found == 0), x, y, np.where(is_block, depth, np.inf))

    def towards(self, right: float, near: float) -> tuple[float, float]:
        """The x and y of a direction that is given as the viewer sees it."""
        sine, cosine, _ = self._heading
        return right * cosine + near * sine, near * cosine - right * sine

    @cached_property
    def _heading(self) -> tuple[float, float, float]:
        """The turn's sine and cosine, and how wide the floor then looks."""
        # No line of sight may be quite parallel to an edge, which it would never cross.
        angle = math.radians(self.turn) + 1e-9
        return math.sin(angle), math.cos(angle), abs(math.sin(angle)) + abs(math.cos(angle))

    def _up(self, depth: np.ndarray, z: np.ndarray) -> np.ndarray:
        floor, wall = math.sin(math.radians(self.tilt)), _TALLNESS * math.cos(math.radians(self.tilt))
        bottom, top = self.frame[2:]
        return bottom + (top - bottom) * (depth * floor + z * wall) / (floor + wall)

    def _floor_point(self, across: np.ndarray, depth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sine, cosine, span = self._heading
        right, near = (across - 0.5) * span, (0.5 - depth) * span
        return 0.5 + right * cosine + near * sine, 0.5 + near * cosine - right * sine

    def _crossing(self, across: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The depths at which each line of sight enters and leaves the floor. They are equal for one that misses."""
        nearest, furthest = (np.array(self._floor_point(across, np.full(len(across), end))) for end in (0.0, 1.0))
        edges = (np.array([0.0, 1.0])[:, None, None] - nearest) / (furthest - nearest)
        enters, leaves = edges.min(axis=0).max(axis=0).clip(0, 1), edges.max(axis=0).min(axis=0).clip(0, 1)
        return enters, np.maximum(leaves, enters)


def sampled(grid: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A grid's values at places from 0 to 1, by bilinear interpolation. It has a row for each y."""
    rows, columns = grid.shape
    down, along = y.clip(0, 1) * (rows - 1), x.clip(0, 1) * (columns - 1)
    row, column = np.minimum(down.astype(np.int64), rows - 2), np.minimum(along.astype(np.int64), columns - 2)
    down, along, corner, values = down - row, along - column, row * columns + column, grid.ravel()
    first, second = (values[start] * (1 - along) + values[start + 1] * along for start in (corner, corner + columns))
    return np.asarray(first * (1 - down) + second * down)
