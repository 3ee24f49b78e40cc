"""Which method suits these data, and with how much alignment. The thresholds explain; held-out scores decide."""

from twoviews.diagnosis.compare import Diagnosis, diagnose

__all__ = ["Diagnosis", "diagnose"]
