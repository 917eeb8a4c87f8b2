"""The server that a team would write for the demo's export: FastAPI, one call for each request.

Usage: python -m benchmarks.rivals.plain_fastapi EXPORT PORT
"""

import datetime as dt
import sys
from typing import Any

import tensorflow as tf
import uvicorn
from fastapi import FastAPI

app = FastAPI()
model = tf.saved_model.load(sys.argv[1])
signature = model.signatures["serving_default"]
inputs = signature.structured_input_signature[1]


@app.post("/v1/models/flights:predict")
def predict(body: dict[str, Any]) -> dict[str, Any]:
    rows = body["instances"]
    for row in rows if "time_hour" in inputs else ():
        row["time_hour"] = int(dt.datetime.fromisoformat(row["time_hour"]).timestamp() * 1e6)
    tensors = {name: tf.constant([r[name] for r in rows], s.dtype) for name, s in inputs.items()}
    answers = {name: values.numpy().tolist() for name, values in signature(**tensors).items()}
    return {"predictions": [{n: v[at] for n, v in answers.items()} for at in range(len(rows))]}


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]), log_level="error")
