"""Reruns the figures in docs/performance.md on synthetic logs."""
