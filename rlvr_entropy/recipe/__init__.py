"""Reading and checking recipes, for `train` and `dsac`."""
