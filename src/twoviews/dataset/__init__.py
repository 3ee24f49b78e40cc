"""A table, understood once: files become a `Plan` and a `Dataset`, which every job on tables takes."""
