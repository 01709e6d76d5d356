"""Running probes and judging them.

`probe --emit` joins these modules into one file for sandboxes where nothing can be installed. So
they use only the standard library of Python 3.9 and each other, and no two define the same name.
"""
