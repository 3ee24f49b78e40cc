"""Calibration: the supervised closed form for many settings at once, averaged by how they predict held-out items."""
