"""Common GPUs, by their makers' data sheets."""

import re
from dataclasses import dataclass

from rlvr_entropy.errors import InputError


@dataclass(frozen=True)
class Card:
    name: str
    memory_gib: float  # as the driver reports it
    teraflops: float  # dense, in 16 bits
    terabytes_a_second: float
    padding: int = 1  # TRL pads lengths to a multiple of it, where attention runs on cuDNN


CARDS = (
    Card("T4", 15, 65, 0.32),
    Card("L4", 22, 121, 0.3),
    Card("A10", 22, 125, 0.6),
    Card("RTX3090", 23.5, 71, 0.94),
    Card("RTX4090", 23.5, 165, 1.01),
    Card("A6000", 47.5, 155, 0.77),
    Card("L40S", 44.5, 362, 0.86),
    Card("A100-40GB", 39.5, 312, 1.56),
    Card("A100-80GB", 79, 312, 2.04),
    Card("H100", 79, 989, 3.35, padding=128),
    Card("H200", 139.5, 989, 4.8, padding=128),
    Card("B200", 178, 2250, 8.0, padding=128),
)
USUAL_CARD = next(card for card in CARDS if card.name == "H100")
_SHORT_NAMES = {"a100": "a10080", "h10080": "h100", "h100sxm": "h100"}


def find_card(name: str) -> Card:
    wanted = _SHORT_NAMES.get(_plain(name), _plain(name))
    for card in CARDS:
        if _plain(card.name) == wanted:
            return card
    raise InputError(f"--gpu {name!r:.40} is not one of: {', '.join(card.name for card in CARDS)}")


def _plain(name: str) -> str:
    return re.sub(r"nvidia|geforce|rtx|gb?$|[\W_]", "", name.lower())
