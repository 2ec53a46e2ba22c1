"""Parsing XML that anyone may have written."""

from xml.etree import ElementTree

MAX_DEPTH = 20


def parse_xml(text: str) -> ElementTree.Element:
    """Refuses what would make a small file costly, and no scanner or viewer writes."""
    if "<!ENTITY" in text:
        raise ValueError("it defines XML entities")
    root = ElementTree.fromstring(text)
    level = [root]
    for _ in range(MAX_DEPTH):
        level = [child for element in level for child in element]
    if level:
        raise ValueError(f"its XML is nested over {MAX_DEPTH} deep")
    return root
