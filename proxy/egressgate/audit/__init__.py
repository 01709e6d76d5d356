"""Answers from the decision log: what was tried, what stands out, and what to allow."""
