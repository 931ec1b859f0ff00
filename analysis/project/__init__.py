"""The files under analysis: their text, syntax, imports, definitions and pins. Nothing here runs them."""
