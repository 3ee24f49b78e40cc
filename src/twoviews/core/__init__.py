"""What every layer needs: errors, progress, hashing, stored models and the folders of runs."""
