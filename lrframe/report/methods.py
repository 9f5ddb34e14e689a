"""A paragraph for a paper's methods section, with references, from the record of a run."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lrframe
from lrframe.denoising.result import Result
from lrframe.errors import InputError, located
from lrframe.image import as_figures
from lrframe.pipeline.files import read_document
from lrframe.plugin.registry import Registry, installed

_UNCHANGED = "The image was left unchanged by lrframe {}."
_INPUTS = {
    "phase": "The magnitude and phase were denoised as complex values.",
    "mask": "Only voxels inside a mask were denoised.",
    "guide": "Patches were also matched on a second image, and the two results were blended.",
    "labels": "A segmentation was given for matching.",
    "pilot": "Another method's result was used as the first estimate (the pilot).",
    "sigma_map": "A map of the noise level was given.",
    "noise_scan": "The noise was measured in a scan with no signal.",
}


@dataclass(frozen=True)
class Methods:
    paragraph: str
    references: list[str]
    """The paragraph cites them by number, from 1."""

    def __str__(self) -> str:
        listed = "\n".join(f"[{number}] {text}" for number, text in enumerate(self.references, start=1))
        return f"{self.paragraph}\n\n{listed}".rstrip()


def methods_of_result(result: Result) -> Methods:
    """A result holds its plugins, so even those that are not installed give their references."""
    if not result.noise.typical_sigma:
        return Methods(_UNCHANGED.format(lrframe.__version__), [])
    registry = installed().preferring(map(type, [*result.pipeline.plugins, result.noise.distribution]))
    return methods_of(tomllib.loads(result.pipeline.to_toml()), registry)


def methods_in_file(path: Path) -> Methods:
    with located(path):
        return methods_of(read_document(path))


def methods_of(record: Mapping[str, Any], registry: Registry | None = None) -> Methods:
    """Describe a record's tables. Its plugins need not be installed, though only installed ones give references."""
    if "record" not in record:
        raise InputError("is not the record of a run; that is the .lrframe.toml file beside a denoised image")
    writer = _Writer(registry or installed())
    try:
        paragraph = " ".join(writer.sentences(record))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"the record is incomplete or has been edited ({type(error).__name__}: {error})") from error
    return Methods(paragraph, writer.references)


class _Writer:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self.references: list[str] = []

    def sentences(self, document: Mapping[str, Any]) -> list[str]:
        record = document["record"]
        inputs, version = record.get("inputs", {}), record["versions"]["lrframe"]
        if not record["noise"]["sigma"]:
            return [_UNCHANGED.format(version)]
        sentences = [f"The image was denoised with lrframe {version}{' on a GPU' * ('device' in inputs)}."]
        sentences += [sentence for name, sentence in _INPUTS.items() if name in inputs]
        sentences += self._noise(record, document.get("noise", {})) + self._stages(document)
        if together := record.get("together"):
            sentences.append("It was also denoised jointly with other scans on its grid, as follows.")
            sentences += self._stages(tomllib.loads(together["pipeline"]))
            sentences.append(f"On average the joint result made up {together['share']:.0%} of the output.")
        if document.get("keep_features"):
            sentences.append("Small features that stood well above the noise in the input were put back.")
        contents = record.get("contents", {}).get("name")
        is_joint = any(stage.get("series") == "joint" for stage in _stages_of(document))
        if document.get("keep_curves") and (contents == "dynamic" or (contents == "fmri" and not is_joint)):
            sentences.append("The part of the removed signal that followed the anatomy was put back in each frame.")
        if document.get("keep_perfusion") and contents == "asl":
            sentences.append("The mean difference between control and label volumes was denoised as a map of its own.")
        if (strength := document.get("strength", 1)) < 1:
            sentences.append(f"The output was the input plus {strength:g} times the change.")
        return [*sentences, "The record of the run lists every parameter."]

    def _noise(self, record: Mapping[str, Any], settings: Mapping[str, Any]) -> list[str]:
        found, providers = record["noise"], record.get("plugins", {})
        given = settings["model"] if isinstance(settings.get("model"), Mapping) else {}
        table = {**given, "name": found["model"], **{key: found[key] for key in ("coils", "offset") if key in found}}
        model = self._plugin("distribution", table, providers)
        level = f"{as_figures(found['sigma'])} {found.get('units', '')}".rstrip()
        sentence = f"The noise was modelled as {model}, with a standard deviation of {level}"
        if "sigma_range" in found:
            sentence += ", varying across the image from {} to {}".format(*map(as_figures, found["sigma_range"]))
        if "correlation" in found:
            along = ", ".join(f"{value:g}" for value in found["correlation"])
            sentence += f", and a correlation between neighbouring voxels of {along} along the axes"
        sentences = [sentence + "."]
        if "estimator" in settings:
            estimator = self._plugin("noise", settings["estimator"], providers)
            sentences.append(f"Any noise parameters that were not given were estimated by {estimator}.")
        if settings.get("sigma_factor", 1) != 1:
            sentences.append(f"That level includes a chosen factor of {settings['sigma_factor']:g}.")
        if "backed_off" in found:
            sentences.append(
                f"A first run removed anatomy, so this level is {found['backed_off']:.0%} of the estimated one."
            )
        return sentences

    def _stages(self, document: Mapping[str, Any]) -> list[str]:
        stages = _stages_of(document)
        providers = document["record"].get("plugins", {})
        no_pilot = "pilot" not in document["record"].get("inputs", {})
        return [
            self._stage(
                stage, providers, f"Stage {number}" if len(stages) > 1 else "A single stage", number == 1 and no_pilot
            )
            for number, stage in enumerate(stages, start=1)
        ]

    def _stage(self, stage: Mapping[str, Any], providers: Mapping[str, str], subject: str, has_no_pilot: bool) -> str:
        if "whole_image" in stage:
            actions = [f"applied {self._plugin('step', stage['whole_image'], providers)} to the whole image"]
        else:
            patches = f"patches of {_text(stage['patch_size'])} voxels"
            patches += " through the whole series" * (stage.get("series") == "joint")
            similarity = self._plugin("similarity", stage["similarity"], providers)
            actions = [
                f"took {patches} at steps of {_text(stage['step'])}",
                f"grouped them by {similarity}",
                f"filtered each group by {self._plugin('solver', stage['solver'], providers)}",
            ]
        if stage.get("iterations", 1) > 1:
            actions.append(f"ran {stage['iterations']} times")
        if stage.get("mix", 1) != 1 and not has_no_pilot:
            actions.append(f"had a weight of {stage['mix']:g} in an average with the result before it")
        if stage.get("restore"):
            actions.append(f"put back {stage['restore']:.0%} of the coarse structure that it had removed")
        if stage.get("flatten"):
            actions.append(f"smoothed regions whose remaining detail was under {stage['flatten']:g} noise levels")
        return f"{subject} {', '.join(actions[:-1])}{', and ' * (len(actions) > 1)}{actions[-1]}."

    def _plugin(self, kind: str, table: Mapping[str, Any], providers: Mapping[str, str]) -> str:
        name = table["name"]
        package = providers.get(f"{kind} {name}", "").partition(" (")[0]
        notes = [f"{key} {_text(value)}" for key, value in self._used(kind, table).items()]
        if package and package.split()[0] not in ("lrframe", "not"):
            notes.append(f"from {package}")
        title, numbers = f'the {kind} plugin "{name}"', []
        if name in self._registry.names(kind):
            plugin = self._registry.find(kind, name).target
            self.references += [citation for citation in plugin.citations if citation not in self.references]
            title, numbers = plugin.title or title, [self.references.index(one) + 1 for one in plugin.citations]
        return title + f" {numbers}" * bool(numbers) + f" ({', '.join(notes)})" * bool(notes)

    def _used(self, kind: str, table: Mapping[str, Any]) -> dict[str, Any]:
        """Leave out defaults, which the version fixes and some of which have no effect. Group sizes always show."""
        defaults = {}
        if kind != "similarity" and table["name"] in self._registry.names(kind):
            fields = self._registry.find(kind, table["name"]).target.model_fields
            defaults = {key: field.default for key, field in fields.items()}
        return {
            key.replace("_", " "): value for key, value in table.items() if key != "name" and value != defaults.get(key)
        }


def _stages_of(document: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """A record has one variant, or in version 1 only the stages."""
    return document.get("variant", [document])[0]["stage"]


def _text(value: Any) -> str:
    if isinstance(value, list):
        return " \N{MULTIPLICATION SIGN} ".join(map(_text, value))
    return f"{value:g}" if isinstance(value, float) else str(value).lower() if isinstance(value, bool) else str(value)
