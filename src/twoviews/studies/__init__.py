"""The papers' experiments. Each module's `run` returns a `Result`."""
