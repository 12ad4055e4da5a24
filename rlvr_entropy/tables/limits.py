"""What one row may cost. A file may be of any size."""

ROW_CHARACTERS = 2**25
