"""Which encoder suits a set of images: a public one, frozen or hardened, or a trained one. Needs the `deep` extra.

advice = diagnose_images("photos", noise="fog", minutes=10)
print(advice.verdict, advice.command)
"""

from twoviews.advice.result import Advice, load_advice
from twoviews.core.errors import require
from twoviews.core.names import offered

require("torch", "deep")
__all__ = ["Advice", "diagnose_images", "load_advice"]
__getattr__ = offered(__name__, diagnose_images="jobs.advise")
