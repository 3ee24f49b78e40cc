"""What is tried: every method with every injection."""

from collections.abc import Sequence
from typing import NamedTuple

from twoviews.core.errors import InputError
from twoviews.deep.methods import find_method
from twoviews.images import Corruption

METHODS = ("simclr", "vicreg")  # those with a teacher, and MAE, learn too slowly for a short trial to be fair to them
STRENGTHS = (1, 2, 3)
GUESSES = ("gaussian_noise:2", "defocus_blur:2", "fog:2")  # grain, blur and haze; they suit any number of channels

Names = str | Sequence[str] | None


class Candidate(NamedTuple):
    method: str
    inject: str | None

    def __str__(self) -> str:
        return f"{self.method} with {self.inject or 'no injection'}"


def candidates_for(method: Names, noise: Names) -> list[Candidate]:
    """No injection comes first, so that it wins a tie."""
    methods = dict.fromkeys(_names(method) or METHODS)
    for name in methods:
        if find_method(name).needs_labels:
            raise InputError(f"{name} would train on the labels that judge it. Leave it out of --method.")
    injections = dict.fromkeys([None, *(text for name in _names(noise) or GUESSES for text in _injections(name))])
    if len(methods) * len(injections) < 2:
        raise InputError("One method without injection leaves nothing to compare. Add a --method or a --noise.")
    return [Candidate(name, inject) for inject in injections for name in methods]


def _names(given: Names) -> list[str]:
    """Each text may hold several names between commas, unless it names a folder."""
    names: list[str] = []
    for text in [given] if isinstance(given, str) else given or ():
        names += [text] if text.startswith("from:") else filter(None, map(str.strip, text.split(",")))
    return names


def _injections(noise: str) -> list[str]:
    if noise == "none":
        return []
    if noise == "from:":
        raise InputError("--noise from: needs the folder of frames straight after the colon, such as from:dark.")
    if noise.startswith("from:"):
        return [noise]
    texts = [noise] if ":" in noise else [f"{noise}:{strength}" for strength in STRENGTHS]
    return [str(Corruption.parse(text)) for text in texts]
