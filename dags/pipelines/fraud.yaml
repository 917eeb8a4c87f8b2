# Is a card payment fraud? The data is synthetic, and docs/joins.md walks through this spec.
# Write it with: python dags/pipelines/make_data.py
version: 1
name: fraud
store: ../../headrace-store
schedule: "0 2 * * *"
source: {path: "../../example-data/payments/{date}.parquet"}
columns:
  payment_id: int
  ts: timestamp
  card: int
  terminal: int
  amount: float
time: ts
where: amount > 0                  # a payment of 0 only checks that the card exists
tables:
  terminal:                        # one row for each terminal
    source: {path: ../../example-data/terminals.parquet}
    columns: {terminal: int, kind: string}
    key: [terminal]
  login:                           # the card holder's last login, which callers know and send
    source: {path: "../../example-data/logins/{date}.parquet"}
    columns: {card: int, at: timestamp, new_device: bool}
    key: [card]
    time: at
    max_age: 1h
    serve: request
  chargeback:
    source: {path: "../../example-data/chargebacks/{date}.parquet"}
    columns: {payment_id: int, reported: timestamp}
    key: [payment_id]
    time: reported
history:
  spend: {by: [card], of: amount, stats: [count, mean], over: [7d]}
  risk: {by: [terminal], of: label, stats: [mean], over: [4d], smoothing: 5}
derive:
  ratio: amount / spend_mean_7d
label: {from: chargeback, within: 2d, task: binary}
sample: {negatives: 0.5}
window: 9
split:
  validation: {days: 1}
  test: {days: 1}
features:
  amount: {op: log}
  terminal_kind: {op: vocabulary}
  login_new_device: {op: vocabulary}
  spend_count_7d: {op: zscore}
  risk_mean_4d: {op: zscore}
  ratio: {op: log}
