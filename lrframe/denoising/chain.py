"""Run a pipeline's stages in turn, and carry the result between their two kinds.

Stages on patches work on stabilised, whitened volumes. A whole-image step, and a pilot from elsewhere, have the image's
own units and axes.
"""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lrframe._core.arrays import Array, Floats
from lrframe._core.chunks import even_sample
from lrframe._core.limits import require_memory
from lrframe._core.threads import Workers
from lrframe.denoising.options import Request
from lrframe.denoising.volumes import Volumes
from lrframe.engine import AnyStage, CoarseMap, Progress, Scene, Stage, Whitening, WholeImageStage, run_stages
from lrframe.engine.checks import checked_image
from lrframe.engine.fill import fill_gaps
from lrframe.engine.rounds import inputs_of_round, mix_with_pilot
from lrframe.errors import InputError
from lrframe.noise import Noise
from lrframe.plugin import WholeImage

_log = logging.getLogger(__name__)
# In float32 arrays of the image's shape. What a step takes for itself is not known.
_PILOT_COPIES, _STEP_COPIES = 2, 7
# In noise levels. An estimate of the same scan differs from it by about one.
_FAR_FROM_THE_IMAGE = 5.0


@dataclass(frozen=True)
class Chain:
    """One image, ready to be denoised: `volumes` are stabilised, and `scene` is what `whitening` made of them."""

    volumes: Volumes
    noise: Noise
    whitening: Whitening
    scene: Scene
    workers: Workers
    device: str = "cpu"

    def run(
        self,
        stages: Sequence[AnyStage],
        pilot: Array | None,
        progress: Progress | None,
        *,
        keeps_features: bool = False,
    ) -> CoarseMap:
        """Leave the result in `volumes.values`, in the image's units, and return the last stage's ranks."""
        volumes, runs = self.volumes, [list(run) for _, run in itertools.groupby(stages, type)]
        on_patches = sum(isinstance(run[0], Stage) for run in runs)
        if (has_steps := on_patches < len(runs)) or pilot is not None:
            require_memory((_STEP_COPIES if has_steps else _PILOT_COPIES) * volumes.values.nbytes, "denoising")
        estimate = None if pilot is None else self._checked_pilot(pilot)
        # The engine and `restore` work in place.
        whitened = self.scene.volumes.copy() if on_patches > 1 else None
        done = 0
        for run in runs:
            is_last = run is runs[-1]

            def report(share: float, done: int = done, count: int = len(run)) -> None:
                if progress:
                    progress((done + share * count) / len(stages))

            if patch_stages := [stage for stage in run if isinstance(stage, Stage)]:
                if whitened is not None:
                    self.scene.volumes[...] = whitened
                ranks = self._run_on_patches(patch_stages, estimate, report)
                volumes.restore(self.noise, with_features=keeps_features and is_last)
                estimate = None if is_last else volumes.values.copy(order="K")
            else:
                steps = [stage for stage in run if isinstance(stage, WholeImageStage)]
                ranks, estimate = CoarseMap.unknown(volumes.grid), self._run_steps(steps, estimate, report)
            done += len(run)
        if estimate is not None:
            volumes.values[...] = estimate
            volumes.restore(self.noise, with_features=keeps_features, is_stabilised=False)
        return ranks

    def _run_on_patches(self, stages: list[Stage], estimate: Floats | None, progress: Progress) -> CoarseMap:
        scene = self.scene
        if estimate is not None:
            scene = replace(scene, pilot=self.whitening.of_estimate(self._stabilised(estimate), self.volumes.usable))
        ranks = run_stages(scene, stages, self.volumes.grid, self.workers, progress, self.device)
        self.whitening.undo(scene.volumes)
        return ranks

    def _stabilised(self, estimate: Floats) -> Floats:
        """Stabilise an estimate in place."""
        volumes, window = self.volumes, tuple(slice(0, length) for length in estimate.shape[1:])

        def stabilise(index: int) -> None:
            part: tuple[Any, ...] = (slice(index, index + 1), *window) if self.noise.is_pointwise else (index,)
            usable = volumes.usable[part]
            with np.errstate(all="ignore"):
                estimate[part] = stable = self.noise.stabilise(estimate[part], usable, part[1:], part[0])
                # An estimate may hold what the distribution cannot give, such as a negative count.
                if (is_impossible := usable & ~np.isfinite(stable)).any():
                    noisy = self.noise.stabilise(volumes.source[part].astype(np.float32), usable, part[1:], part[0])
                    np.copyto(estimate[part], noisy, where=is_impossible)

        self.workers.each(stabilise, range(len(estimate)))
        return estimate

    def _run_steps(self, stages: list[WholeImageStage], estimate: Floats | None, progress: Progress) -> Floats:
        volumes, noisy = self.volumes, self._filled(self.volumes.source)
        untouched, sigmas = volumes.to_image(noisy), self._sigmas()
        untouched.flags.writeable = False
        usable = volumes.to_image(volumes.usable.astype(np.float32)) != 0
        rounds = [stage for stage in stages for _ in range(stage.iterations)]
        for done, stage in enumerate(rounds, start=1):
            pilot = None if estimate is None else self._filled(estimate)
            source, _, left = inputs_of_round(stage, noisy, pilot, np.ones(1, np.float32), take_out=self._take_out)
            # A complex volume's two parts have one level.
            levels = (sigmas * float(left[0]))[: len(sigmas) // (1 + volumes.is_complex)]
            values, size = volumes.to_image(source).copy(), volumes.grid.voxel_size
            image = WholeImage(
                values, untouched, usable, volumes.axes, size, tuple(levels.tolist()), self.noise, self.workers.map
            )
            estimate = self._copied(volumes.from_image(checked_image(stage.whole_image, image)))
            mix_with_pilot(stage, estimate, pilot)
            progress(done / len(rounds))
        assert estimate is not None
        return estimate

    def _take_out(self, noisy: Floats, pilot: Floats, share: float) -> tuple[Floats, Floats]:
        """Do as `inputs_of_round` asks, with the whole image as one group whose noise variance is 1."""
        removed, energy, variance = (noisy - pilot) * np.float32(share), 0.0, 0.0
        for index, scale in enumerate(self.noise.volume_scales(len(noisy))):
            usable, levels = self.volumes.usable[index], scale * self.noise.spread(pilot[index])
            energy += np.square(removed[index][usable], dtype=float).sum()
            variance += np.square(levels[usable], dtype=float).sum()
        return noisy - removed, np.array([energy / (variance or np.inf)], np.float32)

    def _sigmas(self) -> Array:
        """Return the typical noise level of each volume, in the image's units."""
        typical = self.noise.in_body.typical if self.noise.in_body else self.noise.typical_sigma
        return typical * self.noise.volume_scales(len(self.volumes.values))

    def _copied(self, values: Array) -> Floats:
        copy = self.volumes.grid.empty(len(values), np.float32)
        copy[...] = values
        return copy

    def _filled(self, values: Array) -> Floats:
        """Copy volumes, with stand-ins for the voxels that hold no data."""
        copy, grid = self._copied(values), self.volumes.grid
        fill_gaps(grid.view(copy), grid.view(self.volumes.usable), self.workers)
        return copy

    def _checked_pilot(self, pilot: Array) -> Floats:
        volumes = self.volumes
        with np.errstate(all="ignore"):
            estimate = self._copied(volumes.from_image(pilot))
        if missing := np.count_nonzero(volumes.usable & ~np.isfinite(estimate)):
            raise InputError(f"the pilot is NaN or infinite at {missing} voxels where the image holds data")
        sample = even_sample(estimate.shape)
        sample = tuple(along[volumes.usable[sample]] for along in sample)
        gaps = np.abs(estimate[sample] - volumes.source[sample]) / self._sigmas()[sample[0]]
        if len(gaps) and (gap := gaps.mean()) > _FAR_FROM_THE_IMAGE:
            _log.warning("The pilot differs from the image by %.0f times the noise. Check its units and its axes.", gap)
        return estimate


def check_used(stages: Sequence[AnyStage], request: Request) -> None:
    """Refuse an extra image that would have no effect."""
    has_guide, has_labels, has_pilot = (one is not None for one in (request.guide, request.labels, request.pilot))
    on_patches = [stage for stage in stages if isinstance(stage, Stage)]
    if has_labels and not any(stage.similarity.needs_labels for stage in on_patches):
        raise InputError("no stage uses the labels; choose a measure that does, as with --set similarity=semantic")
    if has_guide and all(stage.similarity.fills_window for stage in on_patches):
        raise InputError("no stage matches patches, so none uses the guide; try the best pipeline")
    first = stages[0]
    if not has_pilot or first.feedback < 1 or first.mix != 1 or (isinstance(first, Stage) and first.solver.needs_pilot):
        return
    if has_guide or not isinstance(first, Stage) or first.similarity.fills_window:
        raise InputError("no stage uses the pilot; to filter with it, use --pipeline wiener")
    _log.warning("This pipeline uses the pilot only to match patches. To filter with it, use --pipeline wiener.")
