"""Measure the noise where the image has the least detail."""

import dataclasses

import numpy as np

from lrframe.noise import Noise, speckle_logarithm
from lrframe.plugin import InputError, NoiseEstimator, Observation, parameter
from lrframe_plugins.noise import choice, floor
from lrframe_plugins.noise.blocks import sample_blocks
from lrframe_plugins.noise.fit import Fit, Sample
from lrframe_plugins.noise.laws import Evidence, Law
from lrframe_plugins.noise.spectrum import grain_width

_CT_QUIET_GRAINS = 6.0


class FlatPatches(NoiseEstimator):
    """Finds the distribution, the level, its map and the correlation from the finest detail of the flattest patches.

    Anatomy can pass for strong, correlated noise. So a description stands only if many patches agree with it, and
    otherwise a more cautious one is tried.
    """

    name = "flat-patches"

    samples: int = parameter(12_000, "Patches to look at, at most.", ge=100, le=1_000_000)

    def estimate(self, observation: Observation) -> Noise:
        model, sigma = observation.model, observation.sigma
        if sigma is not None and model is None:
            return self.estimate(dataclasses.replace(observation, model=self._model_for_level(observation)))
        if model == "speckle" and self._is_log_compressed(observation):
            return self.estimate(dataclasses.replace(observation, model="log-speckle"))
        is_law_known = model != "poisson-gaussian" and (model != "noncentral-chi" or observation.coils)
        if sigma is not None and observation.spectrum is not None and is_law_known:
            return Noise(model or "gaussian", sigma, observation.spectrum, observation.coils or 1)
        noise, _ = self._speckle(observation, is_certain=True) if model == "speckle" else self._describe(observation)
        if observation.is_speckled and noise.covariance is None:
            noise = dataclasses.replace(noise, is_lasting=True)
        return noise if sigma is None else dataclasses.replace(noise, sigma=sigma)

    def _describe(self, observation: Observation) -> tuple[Noise, bool]:
        """Return the noise, and whether the boldest description stood."""
        sample = Sample.of(observation, self.samples)
        if sample is None:
            return Noise(observation.model or "gaussian", 0.0), False
        fit = Fit(sample, in_tissue=True)
        if fit.has_large_grain and (large := Sample.of(observation, self.samples // 4, large=True)):
            fit = Fit(large, in_tissue=True)
        evidence = fit.evidence()
        law = _law(observation, evidence, allow_dependent=True)
        if law.model == "poisson" and observation.sigma is None and (gain := choice.count_gain(evidence)):
            return Noise("poisson", gain**0.5), True
        if sample.blocks.is_piecewise_constant and law.model != "poisson":
            return Noise(observation.model or "gaussian", 0.0), False
        if law.model == "speckle":
            is_certain = observation.is_speckled or choice.is_developed_speckle(evidence)
            noise, stands = self._speckle(observation, is_certain=is_certain)
        else:
            noise, stands = fit.describe(law)
        if noise.spectrum is not None and choice.is_ct(evidence, observation.modality):
            # Back-projection's ramp filter leaves next to no noise at scales that a block is too small to see.
            noise = dataclasses.replace(noise, quiet_scale=_CT_QUIET_GRAINS * grain_width(noise.spectrum))
        # Speckle is correlated and uneven by its nature.
        if stands or observation.is_speckled:
            return noise, True
        for may_be_correlated in (True, False):
            fit = Fit(sample, in_tissue=False, may_be_correlated=may_be_correlated)
            noise, stands = fit.describe(_law(observation, fit.evidence(), allow_dependent=False))
            if stands or noise.spectrum is None:
                break
        return noise, False

    def _speckle(self, observation: Observation, *, is_certain: bool) -> tuple[Noise, bool]:
        with np.errstate(invalid="ignore"):
            logarithm = speckle_logarithm(observation.volumes, observation.usable)
        model = "log-speckle" if is_certain else "gaussian"
        noise, stands = self._describe(dataclasses.replace(observation, volumes=logarithm, model=model))
        return dataclasses.replace(noise, model="speckle"), stands

    def _is_log_compressed(self, observation: Observation) -> bool:
        """Tell whether speckle has had its logarithm taken already, as in a B-mode image."""
        if observation.has_negatives:
            return True
        if observation.sigma is not None or (sample := Sample.of(observation, self.samples)) is None:
            return False
        evidence = Fit(sample, in_tissue=True).evidence()
        is_additive = evidence.misfit(Law("gaussian")) < evidence.misfit(Law("speckle"))
        return (is_additive or observation.modality == "US") and not choice.is_developed_speckle(evidence)

    def _model_for_level(self, observation: Observation) -> str:
        """A given level is in the image's units, so the noise is Gaussian or a magnitude's."""
        if observation.modality not in (None, "MR") or observation.has_negatives:
            return "gaussian"
        with np.errstate(all="ignore"):
            scaled = observation.volumes / np.asarray(observation.sigma, np.float32)
        raw = sample_blocks(scaled, observation.usable & np.isfinite(scaled), 1500).values
        return "rician" if floor.has_rician_floor(raw) else "gaussian"


def _law(observation: Observation, evidence: Evidence, *, allow_dependent: bool) -> Law:
    model = observation.model
    if observation.is_noise_only and model is None:
        model = "gaussian" if evidence.is_negative else "noncentral-chi"
    if model == "noncentral-chi":
        law, is_chi = floor.floor_law(evidence, observation.coils)
        if not (is_chi or observation.coils or observation.is_noise_only):
            raise InputError("the image has no background from which to count the coils; give --coils")
        return Law("rician") if law.coils == 1 and observation.model is None else law
    if model == "poisson-gaussian":
        return choice.best_offset(evidence)
    if model == "gaussian":
        return Law(model, is_floored=not evidence.is_negative)
    return Law(model) if model else choice.choose_law(evidence, observation.modality, allow_dependent=allow_dependent)
