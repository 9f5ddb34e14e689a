"""The CUDA path in Numba's simulator, which must be chosen before Numba is imported."""

import json
import os
import subprocess
import sys

import pytest

from tests.framework.cuda.cases import assert_agreement
from tests.framework.cuda.tiny_images import CASES
from tests.support import ROOT


@pytest.fixture(scope="module")
def gaps():
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    command = [sys.executable, "-m", "tests.framework.cuda.tiny_images"]
    return json.loads(subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, check=True).stdout)


@pytest.mark.parametrize("case", CASES)
def test_the_simulator_agrees_with_the_cpu(gaps, case):
    assert_agreement(gaps[case])
