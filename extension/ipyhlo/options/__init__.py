"""The options: `table` lists them, and `values` reads the many ways that people spell them."""
