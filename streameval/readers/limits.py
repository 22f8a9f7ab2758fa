"""The limits on an input, and the sizes of the pieces in which it is read.

Each limit is far above real use. It keeps a broken or hostile file from using up memory or time,
and input that passes it is refused at once.
"""

MAX_LINE = 4 * 2**20  # bytes in a line or a record
MAX_COLUMNS = 20_000
MAX_BLANK_LINES = 2**21  # in a row: twice what Excel may write below a table
MAX_TEXT = 128 * 2**20  # bytes in one column of CHUNK_ROWS stored rows
MAX_WORKBOOK = 2**30  # bytes, unpacked
MAX_DEPTH = 100  # of nested JSON
SAMPLE_ROWS = 1_000  # the lines or records that show a file's layout and its columns
BLOCK = 4 * 2**20  # characters read at once; no result depends on it
CHUNK_ROWS = 2**17  # likewise, of Parquet or a data frame

LINE_LIMIT = f"the limit of {MAX_LINE // 2**20} MiB"
TOO_LONG = f"is longer than {LINE_LIMIT}"
TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH} levels"
