"""Deep training: seven methods and one loop. Needs the `deep` extra."""
