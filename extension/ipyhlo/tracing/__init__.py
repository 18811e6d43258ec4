"""Make a Program from a function call, a cell, or IR that the user supplies."""
