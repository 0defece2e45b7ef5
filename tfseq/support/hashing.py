"""The hash of plain values that fingerprints, checks and cache keys are made of."""

import hashlib
import json
from typing import Any


def digest(value: Any) -> str:
    """Stored positions and checkpoints hold these, so the result must never change."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=bytes.hex).encode()).hexdigest()
