"""The names and colours of regions, the same in every export."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Style:
    name: str
    colour: tuple[int, int, int]

    @property
    def hex(self) -> str:
        return f"#{bytes(self.colour).hex()}"

    @property
    def short_name(self) -> str:
        return self.name.split(":")[0].split(", ")[-1].capitalize()


# The patterns darken in order and lie on the blue-yellow axis, so they stay apart under each kind
# of colour blindness. What was left out is told by hatching and words, not by colour.
STYLES = {
    "tissue": Style("Tissue", (120, 120, 120)),
    "gleason3": Style("Gleason 3", (250, 228, 50)),
    "gleason4": Style("Gleason 4", (222, 96, 0)),
    "gleason5": Style("Gleason 5", (10, 50, 170)),
    "cribriform": Style("Gleason 4, cribriform", (200, 0, 30)),
    "spot": Style("Suspicious spot", (0, 0, 0)),
    "pen": Style("Not scored: pen", (70, 70, 70)),
    "fold": Style("Not scored: fold", (70, 70, 70)),
    "blur": Style("Not scored: blur", (70, 70, 70)),
    "unread": Style("Not scored: unread", (70, 70, 70)),
    "mark": Style("Mark on glass", (170, 170, 170)),
    "black": Style("Black area", (170, 170, 170)),
}
