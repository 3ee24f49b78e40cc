"""Probes and label-free scores, on plain arrays."""
