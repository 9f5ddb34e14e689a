"""The outside of a compressed file: a signature, a version, a JSON header, named sections and a checksum."""

import hashlib
import json
import struct
from typing import Any

from lrframe.errors import InputError

VERSION = 1
# As in PNG, the line ends and the high byte show a transfer that changed them.
SIGNATURE = b"\x89LRZ\r\n\x1a\n"
_START = struct.Struct("<8sII")
_CHECKSUM_BYTES = 32


def pack(header: dict[str, Any], sections: dict[str, bytes]) -> bytes:
    listed = {**header, "sections": [[name, len(content)] for name, content in sections.items()]}
    text = json.dumps(listed, separators=(",", ":")).encode()
    pieces, checksum = [_START.pack(SIGNATURE, VERSION, len(text)), text, *sections.values()], hashlib.sha256()
    for piece in pieces:
        checksum.update(piece)
    return b"".join([*pieces, checksum.digest()])


def unpack(content: bytes) -> tuple[dict[str, Any], dict[str, bytes]]:
    body, checksum = content[:-_CHECKSUM_BYTES], content[-_CHECKSUM_BYTES:]
    if not content.startswith(SIGNATURE):
        raise InputError("is not a file that lrframe compress wrote, or its start is damaged")
    if len(body) < _START.size or hashlib.sha256(body).digest() != checksum:
        raise InputError("is damaged or truncated: its checksum is wrong")
    _, version, length = _START.unpack_from(body)
    if version != VERSION:
        raise InputError(f"has format version {version}, which needs a newer lrframe; this one reads up to {VERSION}")
    position = _START.size + length
    header, sections = json.loads(body[_START.size : position]), {}
    for name, size in header["sections"]:
        sections[name], position = body[position : position + size], position + size
    return header, sections
