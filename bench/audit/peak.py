"""A program that runs its arguments, and then prints their peak memory in KiB.

A child's peak starts at its parent's size, so a small parent of its own measures it.
"""

PEAK = """import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)"""
