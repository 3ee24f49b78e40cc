"""The networks: backbones, and the map that reads features from all their layers."""
