"""The floor: parse the CSV on every core, and do nothing with it."""

import pyarrow as pa
import pyarrow.csv

from benchmarks.rivals.job import Job

if __name__ == "__main__":
    job = Job.from_arguments()
    types = dict.fromkeys(job.numbers, pa.float32()) | dict.fromkeys(job.min_counts, pa.string())
    options = pyarrow.csv.ConvertOptions(column_types=types)
    print(sum(pyarrow.csv.read_csv(path, convert_options=options).num_rows for path in job.files))
