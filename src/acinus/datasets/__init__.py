"""Labelled data: the manifest, its splits and the drawn phantom."""
