"""Games and policies as CSV, xlsx and DataFrames."""
