"""Limits far above real use. They keep a refusal quick, and memory bounded."""

RECORD_BYTES = 64 << 20  # one CSV record, JSON line, TFRecord or image
COLUMNS = 50_000
NESTING = 64  # levels of JSON objects and arrays
LIST_LENGTH = 1_000_000
IMAGE_PIXELS = 80_000_000
SHEET_CELLS = 100_000_000
WORKBOOK_BYTES = 2 << 30
TITLE_LINES = 100  # above a CSV header

RECORD_LIMIT = f"{RECORD_BYTES >> 20} MiB"
