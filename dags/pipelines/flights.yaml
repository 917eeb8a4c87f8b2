# Will a flight arrive over 15 minutes late, given how late it left?
# This is the demo as a DAG. Write its data with: headrace demo
version: 1
name: flights
store: ../../headrace-demo/headrace-store
timezone: America/New_York
source:
  path: ../../headrace-demo/flights/{date}.csv
  null_values: [NA]
columns:
  dep_delay: float
  arr_delay: float
  sched_dep_time: int
  sched_arr_time: int
  distance: float
  carrier: string
  origin: string
  dest: string
  tailnum: string
  time_hour: timestamp
window: 28
split:
  validation: {fraction: 0.1}
  test: {days: 3}
features:
  dep_delay: {op: log}
  sched_dep_time: {op: zscore}
  sched_arr_time: {op: zscore}
  distance: {op: zscore}
  carrier: {op: vocabulary}
  origin: {op: vocabulary}
  dest: {op: vocabulary}
  aircraft: {op: vocabulary, column: tailnum, min_count: 20}
  weekday: {op: calendar, column: time_hour, part: weekday}
label: {column: arr_delay, task: binary, above: 15}
