"""Pipelines: which stages run, and what is known of the noise."""

from lrframe.pipeline.model import NoiseSettings, Pipeline

__all__ = ["NoiseSettings", "Pipeline"]
