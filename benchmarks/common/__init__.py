"""Shared by the benchmark scripts: problem types, recorded runs, scores, tables and plots."""
