"""From scans to a tuned pipeline."""

import collections
import contextlib
import logging
import os
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import lrframe
from lrframe._core.threads import Workers
from lrframe.denoising.inputs import OF_EACH_SCAN, ImageLike, as_image, options_of_each
from lrframe.denoising.objects import check_axes_known
from lrframe.denoising.objects.companions import plain, plain_companions
from lrframe.denoising.options import Options, Request
from lrframe.engine import Progress
from lrframe.errors import InputError, located
from lrframe.image import Image
from lrframe.pipeline import Condition, Pipeline, Variant
from lrframe.plugin import Metric, Tuner
from lrframe.plugin.registry import Registry, installed
from lrframe.tuning.judge import Journal, Judge
from lrframe.tuning.outcome import RISK, SCORED, Trial, Tuning
from lrframe.tuning.samples import Sample
from lrframe.tuning.scans import Reference, Scan, clean_reference, split_repeats
from lrframe.tuning.search import search_with
from lrframe.tuning.space import Space, Wanted

MAX_TRIALS = 1000

type Images = ImageLike | Sequence[ImageLike]

_log = logging.getLogger(__name__)
# Of 30 candidates that are no better than the start, one seems better by this much in 4% of searches.
_STANDARD_ERRORS = 3
_OF_EACH_SCAN = ("sigma", "mask", "guide", "labels", *OF_EACH_SCAN)
_STREAM = int.from_bytes(b"tune")


def tune(
    image: Images,
    *,
    pipeline: Pipeline | str | os.PathLike[str] = "default",
    trials: int = 30,
    tuner: Tuner | str | Sequence[Tuner | str] = "hybrid",
    search: Wanted | None = None,
    reference: Images | None = None,
    repeats: bool = False,
    objective: Metric | str | None = None,
    whole: bool = False,
    seconds: float | None = None,
    seed: int = 0,
    journal: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
    registry: Registry | None = None,
    **options: Any,
) -> Tuning:
    """Search for a better pipeline on a few crops of a scan, or of several scans of one protocol.

    Parameters
    ----------
    image : Image, array or path, or a list of them
        With a list, `reference` is a list too. So is `phase`. `sigma`, `mask` and the like are lists, or serve all.
    pipeline : name, path or Pipeline
        Where to start. It is the first of the `trials`.
    tuner : name or Tuner, or a list of them
        Each of several tuners gets all the `trials`, so that they can be compared.
    search : mapping
        For each key, as `overrides` has them: a (low, high) tuple, a list of values, or None for the declared range.
        Default: each stage's patch size and group size.
    reference : Image, array or path
        The same image without noise.
    repeats : bool
        The last axis holds repeats of one scan. The first is denoised, and compared with the mean of the others.
    objective : name or Metric
        Default: ``"psnr"`` with a reference, ``"error_left"`` with repeats, and otherwise ``"risk"``, which estimates
        the squared error from the scan alone.
    whole : bool
        Score whole scans, not crops.
    seconds : float
        Start no trial after this time.
    journal : path
        A file that takes each trial as it ends. The same search, run again, goes on from it.
    **options
        Those of `denoise` that describe a scan, such as `sigma`, `mask`, `guide`, `labels`, `phase` and `noise_scan`.

    Examples
    --------
    >>> noisy = phantoms.with_noise(phantoms.head((128, 128)), sigma=10)
    >>> tuning = lrframe.tune(noisy, pipeline="fast", trials=3, search={"stage.1.patch_size": (4, 8)})
    >>> tuning.save("tuned.toml")
    """
    began, registry = time.monotonic(), registry or installed()
    tuners = [registry.find(Tuner.kind, one).target() if isinstance(one, str) else one for one in _listed(tuner)]
    if len({one.name for one in tuners}) < max(len(tuners), 1):
        raise InputError("give one or more tuners, each only once")
    metric = _metric(objective, reference is not None, repeats, registry)
    if not 1 <= trials <= MAX_TRIALS or seed < 0 or not (seconds is None or seconds > 0):
        raise InputError(f"trials should be from 1 to {MAX_TRIALS}, the seed at least 0, and the time positive")
    pipeline = Pipeline.load(pipeline, registry=registry)
    # Simulated noise often comes from the same seed, and the risk's probes must be independent of it.
    sources, rng, samples = _listed(image), np.random.default_rng([seed, _STREAM]), {}
    if refused := options.keys() & {"pilot", "strength", "overrides"}:
        raise TypeError(f"tune takes no {' or '.join(sorted(refused))}")
    if not sources:
        raise InputError("give at least one scan")
    lists = {key: options.pop(key, None) for key in _OF_EACH_SCAN} | {"reference": reference}
    each = options_of_each(lists, len(sources), list(lists))
    axes, voxel_size = options.pop("axes", None), options.pop("voxel_size", None)
    with Workers(workers) as pool:
        for number, (source, own) in enumerate(zip(sources, each, strict=True), start=1):
            name, clean = _name(source, number), own.pop("reference")
            with located(name) if len(sources) > 1 else contextlib.nullcontext():
                check_axes_known(source, axes)
                noisy = as_image(source, axes, None if repeats else voxel_size)
                truth: Reference | None = None
                if repeats:
                    noisy, truth = split_repeats(noisy, voxel_size, pool)
                own, clean = own | plain_companions(own, source, noisy), plain(clean, noisy, source)
                request = Request.of(noisy, Options.of(options | own | {"pipeline": pipeline, "registry": registry}))
                if clean is not None:
                    truth = clean_reference(clean, request.source, pool)
                if truth and (request.is_double or request.image.data.dtype.kind == "c"):
                    raise InputError("a complex scan, or one with a huge offset, can be tuned only without a reference")
                samples[name] = Sample(Scan.of(request, pool), truth, metric, pool, rng, whole=whole)
        variant, used = _shared_variant(pipeline, samples)
        start = pipeline.replace(variants=[variant.replace(when=None)], record=None)
        space = Space(start, search, used[0].grid, registry)
        facts = [lrframe.__version__, start.to_toml(), metric and metric.to_table(), seed]
        judge = Judge(used, start, Journal(journal, repr(facts + [sample.fingerprint for sample in used])))
        done = [judge.trial(space.start_values, start)]
        running = _in_turn([search_with(one, space, judge, trials, seed) for one in tuners])
        while (judge.can_replay or not seconds or time.monotonic() - began < seconds) and (new := next(running, None)):
            done.append(new)
            if progress:
                progress(len(done) / (1 + len(tuners) * (trials - 1)))
    order = ["", *(one.name for one in tuners)]
    done.sort(key=lambda trial: order.index(trial.tuner))
    chosen, objective = _best(done), metric.name if metric else RISK
    (best,) = (done[chosen].pipeline or start).variants
    variants = [one.replace(stages=best.stages) if one is variant else one for one in pipeline.variants]
    note = f"Tuned from {len(done)} trials by {objective}" + (f". Start: {start.description}" * bool(start.description))
    tuned = start.replace(variants=variants, description=note)
    return Tuning(tuned, done, chosen, objective, (metric.title or objective) if metric else None, judge.least_contrast)


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _name(source: ImageLike, number: int) -> str:
    path = (source.source and source.source.path) if isinstance(source, Image) else source
    return f"scan {number}" + (f" ({path})" if isinstance(path, str | os.PathLike) else "")


def _metric(objective: Metric | str | None, has_reference: bool, repeats: bool, registry: Registry) -> Metric | None:
    """Return None for the risk, which needs no reference."""
    if has_reference and repeats:
        raise InputError("give --reference or --repeats, not both")
    objective = objective or ("psnr" if has_reference else "error_left" if repeats else RISK)
    if objective == RISK:
        if has_reference or repeats:
            raise InputError("the objective 'risk' uses only the scan; leave out --reference and --repeats")
        return None
    metric: Metric = registry.find(Metric.kind, objective).target() if isinstance(objective, str) else objective
    if not has_reference and (metric.needs_clean_reference or not repeats):
        wanted = "a clean image; give --reference" if metric.needs_clean_reference else "--reference or --repeats"
        raise InputError(f"the objective '{metric.name}' needs {wanted}")
    return metric


def _shared_variant(pipeline: Pipeline, samples: dict[str, Sample]) -> tuple[Variant, list[Sample]]:
    """Return the variant that most scans run, and those scans. The others may differ only in their detail."""
    variants = {name: pipeline.variant_for(sample.traits) for name, sample in samples.items()}
    kinds = {
        name: (sample.traits.dimensions, (variants[name].when or Condition()).at_any_detail())
        for name, sample in samples.items()
    }
    first, *others = samples
    if other := next((name for name in others if kinds[name] != kinds[first]), None):
        described = (
            "{} is {traits.dimensions}-D {traits.contents} of {traits.volumes} volume(s)".format(
                name, traits=samples[name].traits
            )
            for name in (first, other)
        )
        raise InputError("{}, but {}; tune each protocol on its own".format(*described))
    variant = collections.Counter(map(pipeline.variants.index, variants.values())).most_common(1)[0][0]
    for name in samples:
        if variants[name] is not pipeline.variants[variant]:
            _log.warning(
                "Left out %s: at its noise level another variant of the pipeline runs, and that one is not tuned.", name
            )
    return pipeline.variants[variant], [
        samples[name] for name in samples if variants[name] is pipeline.variants[variant]
    ]


def _in_turn(searches: list[Iterator[Trial]]) -> Iterator[Trial]:
    """Take a trial from each search in turn, so that a time limit treats them alike."""
    waiting = collections.deque(searches)
    while waiting:
        if trial := next(search := waiting.popleft(), None):
            waiting.append(search)
            yield trial


def _best(trials: list[Trial]) -> int:
    """Return the index of the best candidate that is clearly better than the start, or else 0."""
    better = [
        index
        for index, trial in enumerate(trials)
        if trial.status == SCORED and (trial.gain or 0) > _STANDARD_ERRORS * (trial.standard_error or 0)
    ]
    return max(better, key=lambda index: trials[index].gain or 0, default=0)
