"""Run Hugging Face image models over a picture, or over each slice of a volume."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from lrframe.plugin import Array, Floats, InputError, Shape

_IMAGENET_MEAN, _IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_LARGEST_SIDE = 1036
_SMALLEST_SIDE = 64


def segment(image: Floats, name: str) -> Array:
    """Return the most likely class of each voxel."""
    model = _load("AutoModelForSemanticSegmentation", name)
    labels = [_resize(output.logits, image.shape[-2:]).argmax(axis=0) for output, _ in _run(model, image, zoom=1)]
    return np.reshape(labels, image.shape)


def encode(image: Floats, name: str, components: int, zoom: float) -> Floats:
    """Return the leading principal components of an encoder's last layer, as (components, *image.shape)."""
    torch = _libraries()[0]
    model = _load("AutoModel", name)
    maps = [_as_map(output.last_hidden_state, size, model) for output, size in _run(model, image, zoom)]
    vectors = torch.cat([features[0].flatten(1) for features in maps], dim=1)
    basis = torch.linalg.eigh(torch.cov(vectors).double()).eigenvectors[:, -components:].float()
    reduced = [torch.einsum("bchw,ck->bkhw", features, basis) for features in maps]
    return np.stack([_resize(features, image.shape[-2:]) for features in reduced], axis=1).reshape(-1, *image.shape)


def _libraries() -> tuple[Any, Any]:
    try:
        import torch
        import transformers
    except ImportError as error:
        raise InputError(f"models need the 'models' extra, as in pip install '.[models]' ({error})") from error
    return torch, transformers


@functools.lru_cache(maxsize=2)
def _load(loader: str, name: str) -> Any:
    transformers = _libraries()[1]
    try:
        # Weights only, and never the repository's own code: a pipeline file must not be able to run any.
        model = getattr(transformers, loader).from_pretrained(name, trust_remote_code=False, use_safetensors=True)
    except (OSError, ValueError) as error:
        raise InputError(f"model '{name}' cannot be loaded: {str(error).splitlines()[0]}") from error
    return model.eval()


def _run(model: Any, image: Floats, zoom: float) -> Iterator[tuple[Any, Shape]]:
    """Yield the model's output for each slice, with the size at which it saw the slice."""
    torch = _libraries()[0]
    low, high = np.percentile(image, [0.5, 99.5])
    grey = torch.from_numpy(np.clip((image - low) / ((high - low) or 1), 0, 1).astype(np.float32))
    mean, spread = (torch.tensor(values)[:, None, None] for values in (_IMAGENET_MEAN, _IMAGENET_SPREAD))
    token = getattr(model.config, "patch_size", 1)
    zoom = min(zoom, _LARGEST_SIDE / max(image.shape[-2:]))
    size = tuple(round(max(length * zoom, _SMALLEST_SIDE) / token) * token for length in image.shape[-2:])
    if model.config.model_type == "vit":
        size = (model.config.image_size,) * 2
    for picture in grey.reshape(-1, 1, 1, *image.shape[-2:]):
        with torch.no_grad():
            output = model(pixel_values=(torch.from_numpy(_resize(picture, size))[None] - mean) / spread)
        yield output, size


def _as_map(hidden: Any, size: Shape, model: Any) -> Any:
    """Lay a transformer's tokens out as (1, channels, rows, columns), as a convolutional network's already are."""
    if hidden.ndim == 4:
        return hidden
    rows, columns = (length // model.config.patch_size for length in size)
    return hidden[:, -rows * columns :].transpose(1, 2).reshape(1, -1, rows, columns)


def _resize(maps: Any, size: Shape) -> Floats:
    return _libraries()[0].nn.functional.interpolate(maps, size, mode="bilinear", antialias=True)[0].numpy()
