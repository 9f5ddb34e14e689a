"""Print the benchmark's tables in Markdown. Name sections to run only those."""

import sys

from tests.benchmarks import (
    dicom,
    features,
    formats,
    fusion,
    gpu,
    guides,
    machine,
    plugins,
    real_noise,
    restoration,
    scanner_noise,
    series,
    studies,
    sweep,
    tables,
    tensor,
    vendors,
    white_noise,
)

MODULES = (
    real_noise,
    features,
    white_noise,
    plugins,
    scanner_noise,
    guides,
    series,
    dicom,
    vendors,
    formats,
    studies,
    tensor,
    fusion,
    tables,
    restoration,
    machine,
    gpu,
    sweep,
)
SECTIONS = {name: section for module in MODULES for name, section in module.SECTIONS.items()}

if unknown := set(sys.argv[1:]) - set(SECTIONS):
    sys.exit(f"unknown section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")
for name in sys.argv[1:] or SECTIONS:
    print(f"\n## {name}", flush=True)
    SECTIONS[name]()
