"""What an image's values are measured in."""

# DICOM's terms for Units and RescaleType. Only known units pass, so that no free text from a header reaches a report.
_BY_TERM = {
    "BQML": "Bq/ml",
    "GML": "SUV",
    "CM2ML": "cm²/ml",
    "CNTS": "counts",
    "CPS": "counts/s",
    "PCNT": "%",
    "PCT": "%",
    "1CM": "1/cm",
    "MGML": "mg/ml",
    "MLMING": "ml/min/g",
    "MLG": "ml/g",
    "UMOLML": "µmol/ml",
    "UMOLMINML": "µmol/min/ml",
    "MGMINML": "mg/min/ml",
    "G/ML": "SUV",
    "SUVBW": "SUV",
}
_AS_WRITTEN = ("HU", "kBq/ml", "MBq/ml", "Hz", "rad", "rad/s", "ms", "s", "ppm", "mm2/s", "ml/100g/min")
_NAMES = _BY_TERM | {name.upper(): name for name in (*_BY_TERM.values(), *_AS_WRITTEN)}


def units_named(term: str | None, modality: str | None) -> str | None:
    """Return the usual spelling of a DICOM term or a BIDS unit. A CT that names none is in Hounsfield units."""
    if not term:
        return "HU" if modality == "CT" else None
    return _NAMES.get(term.strip().upper())
