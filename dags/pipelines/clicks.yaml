# Will a shopper click the item that they are shown? The log is synthetic.
# Write it with: python dags/pipelines/make_data.py
version: 1
name: clicks
store: ../../headrace-store
schedule: "0 2 * * *"
source:
  path: ../../example-data/clicks/{date}.parquet
columns:
  user_id: int
  item_id: int
  category: string
  price: float
  ts: timestamp
  history: list<string>            # the categories of the shopper's last clicks
  item_embedding: vector<16>       # as if from a model of the item's description
  click: int
window: 7
split:
  validation: {days: 1}
  test: {days: 1}
features:
  user: {op: hash, column: user_id, buckets: 5000}
  item: {op: vocabulary, column: item_id, min_count: 5}
  category: {op: vocabulary}
  price: {op: log}
  hour: {op: calendar, column: ts, part: hour}
  history: {op: vocabulary, max_length: 10}
  item_embedding: {op: identity}
label: {column: click, task: binary}
model: {kind: dcn}
