"""A data set's preparation: each record is parsed, validated, split into words and padded."""

import json
import os
import time
from pathlib import Path

import jsonschema
import numpy as np
import orjson
import regex

TURN = {"type": "object", "required": ["role", "text"], "properties": {"text": {"$ref": "#/$defs/text"}}}
SCHEMA = {"type": "array", "items": {"$ref": "#/$defs/turn"}, "$defs": {"turn": TURN, "text": {"type": "string"}}}
LINES = [orjson.dumps([{"role": "user", "text": f"Question {n} of {turn}"} for turn in range(8)]) for n in range(300)]

validator, word = jsonschema.Draft202012Validator(SCHEMA), regex.compile(r"\p{L}+|\p{N}+")
started = time.process_time()
for line in LINES:
    validator.validate(record := orjson.loads(line))
    lengths = [len(piece) for turn in record for piece in word.findall(turn["text"])]
    np.pad(np.array(lengths), (0, 64 - len(lengths)))
metric = {"name": "300 records", "value": time.process_time() - started}
Path(os.environ["CIGEN_BENCH_OUTPUT"]).write_text(json.dumps({"metrics": [metric]}))
