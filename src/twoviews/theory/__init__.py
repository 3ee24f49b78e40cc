"""What the two papers prove, as things to compute: thresholds, the augmentation graph and the contrastive loss."""
