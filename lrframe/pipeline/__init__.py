"""Pipelines: which stages run, and what is known of the noise."""

from lrframe.pipeline.model import NoiseSettings, Pipeline
from lrframe.pipeline.variants import Condition, Variant

__all__ = ["Condition", "NoiseSettings", "Pipeline", "Variant"]
