"""Say what a file or folder holds."""

import re
from pathlib import Path

from lrframe.errors import located
from lrframe.io.archives import unpacked
from lrframe.io.files import holds_dicom, load
from lrframe.io.names import record_path


def describe_scan(path: Path) -> tuple[str, str | None]:
    """Return the facts, and the record of a scan that lrframe denoised."""
    if holds_dicom(path):
        from lrframe.io.dicom import listing, replacing, survey

        with unpacked(path) as place, located(path):
            found = survey.survey(place)
            listing.choose(found[:1], None)
            has_record = len(found) == 1 and record_path(path).is_file() and replacing.is_own_output(found[0].paths[0])
            return listing.table(found), record_path(path).read_text("utf-8-sig", "replace") if has_record else None
    image = load(path)
    assert image.source is not None
    facts = {
        "shape": f"{' x '.join(map(str, image.data.shape))} ({image.axes})",
        "voxel size": " x ".join(f"{size:.4g}" for size in image.voxel_size),
        "stored as": image.source.dtype.name,
        "modality": image.modality,
        "units": image.units,
        "sidecars": " ".join(image.source.sidecars),
    }
    if image.record:
        # The first line of a fused or restored image's record says what it is.
        note = re.match(r"# (\w+ by lrframe.*)", image.record) if "[record." not in image.record else None
        facts |= {"note": note[1].strip()} if note else {"denoised": "by lrframe"}
    return "\n".join(f"{name:<11} {value}" for name, value in facts.items() if value), image.record
