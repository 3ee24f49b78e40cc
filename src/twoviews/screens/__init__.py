"""Experiments whose replicates can judge the fit: above all screens, with many treatments and their controls.

experiment  the rows, their folds, and the Γ of each source of nuisance
precision   how well replicates find each other
weighing    each source's weight, as held-out replicates choose it
whitening   every feature, whitened by the nuisance
held_out    coordinates that an item's own replicates did not shape
findings    the checks of a screen
"""
