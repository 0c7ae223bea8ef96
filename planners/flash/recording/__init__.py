"""Make Flash plans, from a solved run or from RPent's files. This reads ground truth."""
