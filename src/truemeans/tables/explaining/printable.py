"""Keeps users' text from acting on the terminal."""


def printable(text: str) -> str:
    """With control characters, line breaks and changes of direction spelled out."""
    return "".join(
        each if each.isprintable() or each in "\u00a0\u3000\u200c\u200d" else ascii(each)[1:-1]
        for each in text
    )
