"""Bytes as text: UTF-8, or the UTF-16 and Windows-1252 that Excel and Notepad write."""

from typing import BinaryIO

_BLOCK = 1 << 20


def encoding_of(file: BinaryIO) -> str:
    """The encoding of an open file, which Beautiful Soup tells from the first lines that are not ASCII."""
    while lines := file.read(_BLOCK) + file.readline():
        if not lines.isascii():
            from bs4.dammit import UnicodeDammit

            whole = lines + b"\0" * (len(lines) % 2)  # A line of UTF-16 ends one byte after its "\n".
            return UnicodeDammit(whole, user_encodings=["utf-8", "windows-1252"]).original_encoding or "utf-8"
    return "utf-8"
