"""Files and tables, in and out."""

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
IMAGE_SUFFIXES = (".png", ".svg", ".pdf")
