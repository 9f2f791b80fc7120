"""Benchmark suites. Each module's `build_problems(instance)` moves its optima with `instance`.

The suites of published problems with fixed boxes have one instance and ignore the argument.
"""
