"""Files and messages to the columns that a Monitor takes.

How a file becomes rows, with the module that takes each step:

    a path, standard input, a data frame or a stream of them
      | inputs       lists the files of a folder
      | source       unpacks a file, and has `decoding` turn it into text
      | files        tells its format from its content, and drives the steps down to `feed`
      | delimited    reads CSV and the like, with `layout` for the header and `quoting` for bad rows
      | records      or reads JSON
      | columnar     or reads Parquet and Feather; `delta` and `frames` build on it
      v workbook     turns a sheet into delimited text
    raw columns      {"P": ["0,9", "0,2"], "Class": ["Fraud", "Legit"]}
      | nested       finds the values within a column, such as `response.score`
      | names, guess say which column holds which field; only those are read
      | convert      reads each column by the rule for its field: numbers, times, labels or text
      v
    values           {"score": [0.9, 0.2], "label": [1, 0]}, and a Fault for any bad rows
      | feed         stops at a Fault or skips its rows, and adds the rest
      v
    Monitor

The service's messages come in at `records`, and Spark's batches at `convert`, so a value means the
same from every source. `fields` holds what the user asked for, `chunks` what all formats have in
common, and `limits` how large an input's parts may be. `doubts` looks in the finished report for
signs that the wrong column was read. `history` carries what one run's files showed into the next.

No value is guessed. One with two readings, such as 01/02/2024, is refused unless an option or
another value in its column settles it.
"""
