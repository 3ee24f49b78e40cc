"""What is tried: every method with every injection, and every public encoder as it is and hardened against each."""

from collections.abc import Sequence
from typing import NamedTuple

from twoviews.core.errors import InputError
from twoviews.deep.methods import find_method
from twoviews.deep.networks.backbones import SMALL, is_plain_vit
from twoviews.images import Corruption

METHODS = ("simclr", "vicreg")  # those with a teacher, and MAE, learn too slowly for a short trial to be fair to them
KINDS = ("simclr", "autoencoder")  # beside public encoders: one of joint embedding, and one of reconstruction
ENCODERS = ("dinov2-small", "resnet18")  # the better guess first
STRENGTHS = (1, 2, 3)
GUESSES = ("gaussian_noise:2", "defocus_blur:2", "fog:2")  # grain, blur and haze; they suit any number of channels
_COLUMNS = {"replicates": "the replicates", "batch_key": "the batches"}
_TINY = 32  # pixels a side

Names = str | Sequence[str] | None


class Candidate(NamedTuple):
    method: str
    inject: str | None

    def __str__(self) -> str:
        return f"{self.method} with {self.inject or 'no injection'}"


class Frozen(NamedTuple):
    backbone: str
    inject: str | None = None
    columns: tuple[str, ...] = ()  # what it takes from the sheet: "replicates", "batch_key"

    def __str__(self) -> str:
        against = [*filter(None, [self.inject]), *(_COLUMNS[name] for name in self.columns)]
        return f"{self.backbone} hardened by {' and '.join(against)}" if against else f"frozen {self.backbone}"


def candidates_for(method: Names, noise: Names, least: int = 2) -> list[Candidate]:
    """No injection comes first, so that it wins a tie."""
    methods = dict.fromkeys(names_in(method) or METHODS)
    for name in methods:
        if find_method(name).needs_labels:
            raise InputError(f"{name} would train on the labels that judge it. Leave it out of --method.")
    injections = injections_for(noise)
    if len(methods) * len(injections) < least:
        raise InputError("One method without injection leaves nothing to compare. Add a --method or a --noise.")
    return [Candidate(name, inject) for inject in injections for name in methods]


def encoders_for(encoders: Names) -> list[str]:
    names = [name for name in dict.fromkeys(names_in(encoders) or ENCODERS) if name != "none"]
    for name in names:
        if name in SMALL:
            raise InputError(f"{name} has no public weights. Leave it out of --encoders.")
        is_plain_vit(name)  # refuses a name that timm does not know
    return names


def frozen_for(encoders: Sequence[str], noise: Names, columns: Sequence[str]) -> list[Frozen]:
    """Each encoder as it is, then hardened by the sheet's `columns` alone, and by those with each injection."""
    injections = injections_for(noise)
    if tuple(columns) == ("batch_key",):  # whose looks `fit` injects unasked
        injections = [inject for inject in injections if inject != "batches"]
    hardened = [Frozen(name, inject, tuple(columns)) for inject in injections for name in encoders]
    return list(dict.fromkeys([*map(Frozen, encoders), *hardened]))


def injections_for(noise: Names) -> list[str | None]:
    return list(dict.fromkeys([None, *(text for name in names_in(noise) or GUESSES for text in _injections(name))]))


def names_in(given: Names) -> list[str]:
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
    if noise.startswith("from:") or noise == "batches":
        return [noise]
    texts = [noise] if ":" in noise else [f"{noise}:{strength}" for strength in STRENGTHS]
    return [str(Corruption.parse(text)) for text in texts]


def usual_choice(shape: Sequence[int], frozen: Frozen, trained: Candidate) -> Candidate | Frozen:
    """The fixed rule, for images of C × H × W. Small grey ones are unlike the photos that public encoders learnt on."""
    return trained if shape[0] == 1 and max(shape[1:]) <= _TINY else frozen
