"""Low rank on whole arrays: decompositions, and estimators for scikit-learn."""

import importlib
from typing import TYPE_CHECKING, Any

from lrframe.tensor.algebra import fold, fuse, mode_product, semi_tensor_product, unfold
from lrframe.tensor.incremental import IncrementalHOSVD, incremental_hosvd, split_blocks
from lrframe.tensor.subspaces import randomized_svd
from lrframe.tensor.trains import TensorTrain, tensor_train
from lrframe.tensor.tubal import TubalSVD, t_product, t_svd
from lrframe.tensor.tucker import Tucker, hooi, hosvd

if TYPE_CHECKING:
    from lrframe.tensor.classifiers import BestRankClassifier, SupportTensorMachine
    from lrframe.tensor.dsclda import DSCLDA
    from lrframe.tensor.mpca import EMPCA, MPCA

__all__ = [
    "DSCLDA",
    "EMPCA",
    "MPCA",
    "BestRankClassifier",
    "IncrementalHOSVD",
    "SupportTensorMachine",
    "TensorTrain",
    "TubalSVD",
    "Tucker",
    "fold",
    "fuse",
    "hooi",
    "hosvd",
    "incremental_hosvd",
    "mode_product",
    "randomized_svd",
    "semi_tensor_product",
    "split_blocks",
    "t_product",
    "t_svd",
    "tensor_train",
    "unfold",
]
# These load on first use, since scikit-learn takes a second to import.
_ESTIMATORS = {
    "BestRankClassifier": "classifiers",
    "DSCLDA": "dsclda",
    "EMPCA": "mpca",
    "MPCA": "mpca",
    "SupportTensorMachine": "classifiers",
}


def __getattr__(name: str) -> Any:
    if name not in _ESTIMATORS:
        raise AttributeError(f"module 'lrframe.tensor' has no attribute {name!r}")
    return getattr(importlib.import_module(f"lrframe.tensor.{_ESTIMATORS[name]}"), name)
