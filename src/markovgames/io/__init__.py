"""Files and tables, in and out."""

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
PARQUET_SUFFIXES = (".parquet", ".pq")
IMAGE_SUFFIXES = (".png", ".svg", ".pdf")
