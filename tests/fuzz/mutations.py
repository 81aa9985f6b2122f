"""Ways to spoil a file."""

import re

_NUMBER = re.compile(rb"-?\d+(\.\d+)?")
_NUMBERS = b"0 -0 -1 90 -90 180 -180 179.9999999 360 9999 0000 2147483648 1e308 -1e999 1e-999 nan inf".split()
_NUMBERS += [b"9" * 19, b"9" * 400, b"0." + b"0" * 400 + b"1", b""]
_MARKS = [bytes([mark]) for mark in b"\0\t\n\r \"'<>/=:;,.|[]{}&!?-+\\\x7f\x80\xff"]
_MARKS += [b"<!--", b"<![CDATA[", b"]]>", b"<gpx>", b"</gpx>", b"<trkpt", b"<trkseg>", b"null", b"true", b"[]", b"{}"]
_MARKS += [b"\\ud800", b"\xef\xbb\xbf", b"\xff\xfe", b"\xc2\x85", b"\xff" * 9 + b"\x01", b"\xff\xff\xff\x7f"]


def mutated(content, random):
    content = bytearray(content)
    for _ in range(random.choice([1, 1, 2, 3, 8])):
        # Headers and footers decide the most.
        at = random.choice([random.randint(0, len(content))] * 3 + [random.randint(0, min(200, len(content)))])
        at = random.choice([at, at, at, len(content) - at])
        random.choice(_STEPS)(content, at, random)
    return bytes(content)


def _flip(content, at, random):
    content[at : at + 1] = bytes(byte ^ 1 << random.randrange(8) for byte in content[at : at + 1])


def _overwrite(content, at, random):
    mark = random.choice([random.choice(_MARKS), random.randbytes(random.randint(1, 4))])
    content[at : at + len(mark)] = mark


def _insert(content, at, random):
    content[at:at] = random.choice(_MARKS) * random.choice([1, 1, 1, 2, 3000])


def _cut(content, at, random):
    del content[at : at + random.choice([1, 3, 20, 200, len(content)])]


def _copy(content, at, random):
    start = random.randint(0, len(content))
    content[at:at] = content[start : start + random.choice([4, 40, 400])] * random.choice([1, 1, 100])


def _replace_number(content, at, random):
    """One number, or each place where it stands."""
    if found := _NUMBER.search(bytes(content), at):
        count = random.choice([1, -1])
        start = found.start() if count == 1 else 0
        content[start:] = content[start:].replace(found[0][: random.choice([2, 4, 99])], random.choice(_NUMBERS), count)


_STEPS = _flip, _overwrite, _overwrite, _insert, _cut, _copy, _replace_number, _replace_number
