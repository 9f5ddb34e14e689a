"""Print the benchmark's tables in Markdown. Name sections to run only those."""

import sys

from tests.benchmarks import dicom, plugins, scanner_noise, series, white_noise

SECTIONS = {**white_noise.SECTIONS, **plugins.SECTIONS, **scanner_noise.SECTIONS, **series.SECTIONS, **dicom.SECTIONS}

if unknown := set(sys.argv[1:]) - set(SECTIONS):
    sys.exit(f"unknown section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")
for name in sys.argv[1:] or SECTIONS:
    print(f"\n## {name}", flush=True)
    SECTIONS[name]()
