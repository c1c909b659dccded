"""From pixels' places to rays, in NumPy or torch. Each step works on a whole row of numbers."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ...formats.cameras import Camera, undistort
from ..backend import Constant, cast, stack_last, take
from ..batches import Batch


class Caster:
    """Finishes a compact batch of `frame`, `row` and `column`, and perhaps uint8 `rgb`."""

    def __init__(self, cameras: Sequence[Camera], ids: Mapping[str, Sequence[float]]) -> None:
        self.fields = ("origins", "directions", "pixels", *ids)
        self._steps = max(camera.newton_steps() for camera in cameras)
        self._ids = {
            name: Constant(np.array(v, np.float32 if name == "time" else np.int64))
            for name, v in ids.items()
        }
        self._origins = Constant(np.array([camera.position for camera in cameras], np.float32))
        turns = np.array([camera.orientation for camera in cameras]).transpose(0, 2, 1)
        lenses = np.array([(*camera.unprojection, *camera.distortion) for camera in cameras])
        if not self._steps:  # One matrix then takes a pixel to its direction.
            turns = turns @ [[[a, b, c], [0, d, e], [0, 0, 1]] for a, b, c, d, e, *_ in lenses]
        self._turns = Constant(turns.reshape(-1, 9).T.astype(np.float32, order="C"))
        self._lenses = Constant(lenses.T.astype(np.float32, order="C"))
        self._shared_lens = lenses[0].tolist() if (lenses == lenses[0]).all() else None

    def finish(self, batch: Batch, fields: Collection[str]) -> Batch:
        frame, found = batch["frame"], {}
        u, v = (cast(batch[name], "float32") + 0.5 for name in ("column", "row"))
        if "origins" in fields:
            found["origins"] = take(self._origins.beside(frame), frame, 0)
        if "directions" in fields:
            found["directions"] = self._directions(frame, u, v)
        if "rgb" in fields:
            found["rgb"] = cast(batch["rgb"], "float32") / 255
        if "pixels" in fields:
            found["pixels"] = stack_last([u, v])
        for name in (name for name in self._ids if name in fields):
            values = take(self._ids[name].beside(frame), frame, 0)
            found[name] = values[..., None] if frame.ndim > 1 else values
        return found

    def _directions(self, frame: Any, x: Any, y: Any) -> Any:
        if self._steps:
            a, b, c, d, e, *distortion = self._shared_lens or take(
                self._lenses.beside(frame), frame, 1
            )
            x, y = undistort(a * x + b * y + c, d * y + e, distortion, self._steps)
        turn = take(self._turns.beside(frame), frame, 1)
        parts = [turn[n] * x + turn[n + 1] * y + turn[n + 2] for n in (0, 3, 6)]
        length = (parts[0] * parts[0] + parts[1] * parts[1] + parts[2] * parts[2]) ** 0.5
        return stack_last([part / length for part in parts])
