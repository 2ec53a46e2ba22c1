"""Cases: their specimens and slides, the suggestion, and what pathologists make of it."""
