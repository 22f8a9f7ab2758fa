"""Bytes as text. chardet names the encoding, and a line that does not fit it stops the run.

Any bytes at all can be read as Windows-1252, and a log has too few words for a library to tell it
from its neighbours. So a line fits that encoding only if it gives what Western text could hold.

>>> list(decode(io.BytesIO("Genève\\r\\n".encode("cp1252")), "cp1252", "log.csv", is_given=True))
['Genève\\n']
"""

import codecs
import io
import re
from collections.abc import Iterator
from typing import IO

import chardet
import numpy as np

from streameval.errors import InputError, Message, keyword, show
from streameval.readers import limits

WESTERN = "cp1252"
_WIDE = ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", *_WIDE, WESTERN]
# The text up to the end of its first line with an accent, or all of it if it has other odd bytes.
# Plain ASCII tells nothing, and does not match. chardet then says UTF-8 without loading its models.
_TELLING = re.compile(rb"(?s)[\t\n\r -~]*+(?:[\1-\x7f]*+[\x80-\xff][^\0\n]*+\n|.+)")

_MISFIT = "\udfff"  # stands for bytes that do not decode, as no valid text holds it
codecs.register_error("streameval.misfit", lambda error: (_MISFIT, error.end))
_LETTER, _SYMBOL = "[À-ÿŠŒŽšœžŸ]", "[¢£¤¥¦§©ª¬¯±²³¶¹¼½¾‡†‰ƒ\u2039]"
_IN_A_WORD = f"(?:{_LETTER}|[¢-ª¬-º¼-¿ƒ])"
_NOT_WESTERN = re.compile(  # it looks only at what is not ASCII, and back from there, to be quick
    rf"[^\0-\x7f](?:(?<={_MISFIT})"
    rf"|(?<={_IN_A_WORD}){_IN_A_WORD}{{3}}"  # a word of another script, as Êàçàíü for Казань
    rf"|(?<={_SYMBOL}){_LETTER}|(?<=[a-z]{_SYMBOL})[a-z]"  # £ódŸ for Łódź, Wroc³aw for Wrocław
    r"|(?<=[ÂÃ])[¡-º¼-¿]|(?<=â)€)"  # UTF-8, as cafÃ© for café
)
ASK = Message("pass ", keyword("encoding"))


def find_encoding(head: bytes) -> str | None:
    """Return the encoding of a text that begins with these bytes, or None if they are no text.

    The first line that is not ASCII decides, so that an error names a stray byte further on.
    """
    telling = _TELLING.match(head)
    found = chardet.detect(
        telling[0] if telling else b"",
        max_bytes=len(head) + 1,
        compat_names=False,
        include_encodings=_ENCODINGS,
    )["encoding"]
    return "utf-8" if found == "ascii" else found


def decode(stream: IO[bytes], encoding: str, name: str, *, is_given: bool) -> Iterator[str]:
    """Yield the text of the file called `name` in pieces, with every line end as a line feed.

    An encoding that `is_given` by the user is believed wherever the bytes decode.
    """
    reader = io.TextIOWrapper(stream, encoding, "streameval.misfit")
    misfit = _NOT_WESTERN if encoding == WESTERN and not is_given else re.compile(_MISFIT)
    line = 1
    while piece := reader.read(limits.BLOCK) + reader.readline(limits.MAX_LINE):
        if not piece.isascii() and (found := misfit.search(piece)):
            line += piece.count("\n", 0, found.start())
            around = piece[max(found.start() - 12, 0) : found.end() + 12].split("\n")
            near = next(part for part in around if found[0] in part).replace(_MISFIT, "\ufffd")
            raise InputError(
                f"{name}, line {line}: the bytes near {show(near)} do not fit {encoding}; ",
                "mend them or, if the whole file has another encoding, " + ASK,
            )
        # Each of several files that were joined end to end may start with a byte-order mark.
        yield piece.removeprefix("\ufeff").replace("\n\ufeff", "\n")
        codes = np.frombuffer(piece.encode(errors="replace"), np.uint8)
        line += int(np.count_nonzero(codes == ord("\n")))  # several times quicker than `count`
