"""For a `JSONField` with megabytes of numbers, on which the standard library is slow."""

import json
from typing import Any

from pydantic_core import from_json, to_json


class Encoder(json.JSONEncoder):
    def encode(self, value: Any) -> str:
        return to_json(value).decode()


class Decoder(json.JSONDecoder):
    def decode(self, s: str, _w: Any = None) -> Any:
        return from_json(s)
