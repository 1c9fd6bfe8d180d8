"""Users' text, as stores hold it and as it is safe to show."""


def to_bytes(text: str) -> bytes:
    """UTF-8 in any locale. A file name that is not valid text keeps its bytes."""
    return text.encode(errors="surrogateescape")


def to_text(stored: bytes) -> str:
    return stored.decode(errors="surrogateescape")


def printable(text: str) -> str:
    """With control characters spelled out, so that a name cannot steer the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
