# Every spec key and every named value of release 5f1860b. Each document replaces top-level keys
# of the first. Add to this file at each release, and remove nothing.
version: 1
name: pinned
store: store
schedule: "0 2 * * *"
timezone: Europe/Paris
source: {path: "data/{date}.csv"}
columns:
  n: int
  x: {type: float, min: 0, max: 9, required: true}
  flag: bool
  word: {type: string, values: [a, b]}
  ts: timestamp
  ints: list<int>
  floats: list<float>
  words: {type: list<string>, separator: "|"}
  vector: vector<3>
  photo: image
  y: int
window: 7
refit_every: 7
features: {x: {op: identity}}
label: {column: y, task: binary}
---
source:
  path: "data/{date:%Y/%m/%d}/*.csv"
  format: csv
  header: false
  delimiter: tab
  encoding: cp1252
  decimal: ","
  date_format: "%d/%m/%Y"
  null_values: [NA]
  trim: false
  ready_marker: _SUCCESS
  missing_days: skip
  max_rejected: 0.01
---
source: {path: "{date}", format: parquet, decimal: ".", missing_days: fail, null_values: NA}
---
source: {path: "{date}", format: jsonl, max_rejected: 10}
---
source: {path: "{date}", format: tfrecord}
---
source: {path: "{date}", format: images}
---
source: {format: sql, url: "sqlite:///a.db", query: "SELECT * FROM t WHERE ts >= :start AND ts < :end"}
---
split: {validation: {fraction: 0.1}, test: {days: 1}, key: [n]}
---
split: {validation: {days: 1}, test: {fraction: 0}}
---
split: {validation: {path: holdout.csv}, test: {column: ts, from: 2024-06-01}}
---
split: {validation: {column: ts, from: 2024-06-01}, test: {path: holdout.csv}}
---
features:
  a: {op: zscore, column: vector}
  b: {op: minmax, column: floats, max_length: 5, keep: first}
  c: {op: log, column: ints, keep: last}
  d: {op: quantiles, column: floats, buckets: 8, max_length: 5, keep: first}
  e: {op: quantiles, column: x, one_hot: true}
  f: {op: vocabulary, column: words, min_count: 2, top_k: 9, oov_buckets: 2, max_length: 5, keep: first}
  g: {op: vocabulary, column: word, one_hot: true}
  h: {op: hash, column: words, buckets: 8, max_length: 5, keep: first}
  i: {op: hash, column: n, buckets: 8, one_hot: true}
  j: {op: cross, columns: [word, flag], buckets: 8, one_hot: true}
  minute: {op: calendar, column: ts, part: minute, one_hot: true}
  hour: {op: calendar, column: ts, part: hour}
  weekday: {op: calendar, column: ts, part: weekday}
  day: {op: calendar, column: ts, part: day}
  day_of_year: {op: calendar, column: ts, part: day_of_year}
  month: {op: calendar, column: ts, part: month}
---
features:
  bilinear: {op: image, column: photo, size: [32, 48], method: bilinear}
  nearest: {op: image, column: photo, method: nearest}
  bicubic: {op: image, column: photo, method: bicubic}
  area: {op: image, column: photo, method: area}
  lanczos3: {op: image, column: photo, method: lanczos3}
model: {kind: cnn}
training: {augment: {flip: true, brightness: 0.1, contrast: 0.1}}
---
preprocessing: {file: features.py, function: preprocess, columns: [n]}
model: {file: model.py, function: build}
---
label: {column: word, task: binary, positive: [a], negative: b, weight: n}
---
label: {column: y, task: binary, above: 15}
records: {layout: rows, compression: none}
model: {kind: dcn}
training: {class_weights: {1: 5}, feature_masking: {x: 0.1}, cache: none, device: auto}
---
label: {column: word, task: multiclass}
records: {layout: blocks, compression: gzip, shard_mb: 10}
model: {kind: mlp, hidden: [8, 4], embedding_size: 4, ensemble: 2, dropout: 0.1}
training: {class_weights: balanced, cache: memory, device: cpu, precision: float32}
gate: {floors: {log_loss: 1, accuracy: 0.5}}
---
label: {column: y, task: regression}
records: {compression: zlib}
training: {cache: auto, data_service: "grpc://localhost:5050", precision: mixed_bfloat16}
gate: {floors: {rmse: 1, mae: 1}}
---
training:
  epochs: 3
  batch_size: 64
  learning_rate: 0.01
  patience: 2
  seed: 1
  warm_start: true
  feature_masking: 0.1
  shuffle_mb: 10
  drop_remainder: true
  cache: disk
  cache_dir: cache
  cache_mb: 100
  device: gpu
  precision: mixed_float16
  xla: true
  deterministic: true
  checkpoint_seconds: 5
---
checks:
  enabled: true
  days: 7
  volume: {warn: 0.1, stop: off, enabled: true}
  missing: {warn: off, stop: 0.5}
  scale: off
  shift: off
  constant: off
  categories: off
  balance: off
  columns:
    n: off
    x: {enabled: true, missing: off, scale: {warn: 3}, shift: off, constant: off, categories: off, balance: off}
gate:
  enabled: true
  tolerance: 0.05
  confidence: 0.99
  floors: {auc: 0.9}
  slices: [word]
  slice_floors: {auc: 0.8}
  min_slice_rows: 50
---
checks: off
gate: off
beam: {runner: dask, workers: 2, options: {dask_client_address: "tcp://localhost:8786"}}
interpreters: {beam: python, train: python, verify: python}
airflow:
  wait_hours: 1
  poll_seconds: 10
  retries: 1
  retry_seconds: 10
  timeout_hours: 1
  ingest_tasks: 2
  train_queue: gpu
  train_pool: gpu
