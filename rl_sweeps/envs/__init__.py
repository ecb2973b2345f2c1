"""Vector environments behind one protocol."""
