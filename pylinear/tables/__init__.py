"""Tables with named columns as a source of rows: DuckDB parses them, and this types them."""
