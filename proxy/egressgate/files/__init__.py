"""Users' files, read into the rules, with a file and line for each problem."""
