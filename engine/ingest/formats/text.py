"""Decode text files, each in one encoding throughout."""

from functools import lru_cache

import charset_normalizer

from engine.dataset import files
from engine.ingest import limits
from engine.ingest.formats.containers import SourceFile
from engine.ingest.mapping import open_question


def as_utf8(data: bytes, source: SourceFile) -> bytes:
    """Convert some lines of a file. UTF-16 files were rewritten when unpacked.

    An encoding that the user gave takes the place of Windows-1252, and bytes that do not fit it are
    then replaced.
    """
    if data.isascii():
        return data
    path, name, given = source.path, source.name, source.encoding
    encoding = _encoding_of(path, files.info(path).mtime_ns, given) or given
    if not encoding:
        problem = f"{name} is not text in UTF-8, UTF-16 or Windows-1252"
        raise open_question("encoding", f"{problem}. Which encoding is it in, such as shift_jis?")
    try:
        return data.decode(encoding, "replace" if given else "strict").encode()
    except UnicodeDecodeError as error:
        start = data.rfind(b"\n", 0, error.start) + 1
        text = data[max(start, error.start - 40) : error.end].decode(encoding, "replace")
        raise open_question(
            "encoding",
            f"{name} starts as {encoding}, but has a byte that is not, in {text!r}. Mend the "
            "file, or name its encoding to have such bytes replaced.",
        ) from error


@lru_cache(maxsize=256)
def _encoding_of(path: str, modified: int | None, given: str | None) -> str | None:
    """Judge by the first line that is not ASCII, so that every piece gets the same answer."""
    with files.open_file(path) as file:
        lines = iter(lambda: file.readline(limits.MAX_LINE_BYTES), b"")
        line = next((line for line in lines if not line.isascii()), b"")
    # A line has too few words for the library's ranking, and is not valid UTF-8 by chance.
    matches = charset_normalizer.from_bytes(
        line, cp_isolation=["utf_8", *([] if given else ["cp1252"])], threshold=10.0
    )
    return max((match.encoding.replace("_", "-") for match in matches), default=None)
