"""What the two papers prove, as things to compute: thresholds, the diagnosis and the augmentation graph."""
