"""Argument types for the commands."""

import math
from argparse import ArgumentTypeError


def count(text: str) -> int:
    if (value := int(text)) < 1:
        raise ArgumentTypeError("write a whole number above 0")
    return value


def amount(text: str) -> float:
    if not 0.01 <= (value := float(text)) < math.inf:
        raise ArgumentTypeError("write a number, 0.01 or more")
    return value
