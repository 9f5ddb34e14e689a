"""What a search keeps of one scan. Every candidate sees the same crops, random draws and lesions."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from lrframe._core.arrays import Floats
from lrframe._core.threads import Workers
from lrframe.engine import Stage
from lrframe.errors import InputError
from lrframe.pipeline import Pipeline
from lrframe.pipeline.record import checksums
from lrframe.plugin import Metric
from lrframe.tuning.crops import choose_crops
from lrframe.tuning.lesions import contrasts_kept, lesions_for
from lrframe.tuning.objectives import Measure, Objective, ReferenceScore, Risk
from lrframe.tuning.scans import Reference, Scan


class Sample:
    def __init__(
        self,
        scan: Scan,
        reference: Reference | None,
        metric: Metric | None,
        pool: Workers,
        rng: np.random.Generator,
        *,
        whole: bool,
    ) -> None:
        if not scan.volumes.usable.any():
            raise InputError("the scan has no noise to tune on, or no voxel that holds data")
        self.traits, self.grid, self._pool = scan.traits, scan.volumes.grid, pool
        # With a reference a trial takes one run where the risk takes two, so its crops can be twice as large.
        self._crops = crops = choose_crops(scan, rng, size_factor=math.inf if whole else 2 if reference else 1)
        self.objective: Objective = (
            ReferenceScore(crops, scan, reference, metric) if reference and metric else Risk(crops, rng)
        )
        self._lesions = [lesions_for(crop, rng) for crop in crops]
        self._last: list[Floats] = []
        self.fingerprint = [
            scan.noise.summary(),
            checksums({"reference": reference.values if reference else None}),
            checksums({"guide": scan.guide, "labels": scan.labels}),
            *(checksums({"values": crop.values, "scored": crop.scored}) for crop in crops),
        ]

    def stages_of(self, pipeline: Pipeline) -> list[Stage]:
        """Return the stages as they run on the crops."""
        return [stage.resolved(self._crops[0].grid) for stage in pipeline.for_image(self.traits).patch_stages]

    def measure(self, pipeline: Pipeline) -> Measure:
        results = self._run(pipeline, self.objective.inputs)
        self._last = results[0]
        return self.objective.measure(results)

    def lesions_kept(self, pipeline: Pipeline, *, was_just_measured: bool) -> list[float]:
        """Return the share of its contrast that each lesion keeps."""
        plain = self.objective.inputs[0]
        marked = [values + lesions for values, lesions in zip(plain, self._lesions, strict=True)]
        results = (
            [*self._run(pipeline, [marked]), self._last] if was_just_measured else self._run(pipeline, [marked, plain])
        )
        return list(itertools.chain.from_iterable(map(contrasts_kept, self._lesions, *results, strict=True)))

    def _run(self, pipeline: Pipeline, inputs: Sequence[list[Floats]]) -> list[list[Floats]]:
        """Give each crop a thread, or a whole image all of them."""
        stages, factor = self.stages_of(pipeline), self.objective.noise_factor
        if len(self._crops) == 1:
            return [[self._crops[0].denoised(values, stages, factor, self._pool)] for (values,) in inputs]
        tasks = [task for group in inputs for task in zip(self._crops, group, strict=True)]
        results = self._pool.map(lambda task: task[0].denoised(task[1], stages, factor, Workers(1)), tasks)
        return [[next(results) for _ in group] for group in inputs]
