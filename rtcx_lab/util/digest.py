"""The one hash behind cache keys, checksums and header fingerprints."""

import json
from mmap import mmap

import xxhash


def digest(content: bytes | str | mmap) -> str:
    data = content.encode("utf-8", "surrogatepass") if isinstance(content, str) else content
    return xxhash.xxh3_128_hexdigest(data)


def digest_json(value: object) -> str:
    return digest(json.dumps(value, sort_keys=True))
