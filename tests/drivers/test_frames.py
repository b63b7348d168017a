"""Both frame parsers, against known bytes and against anything at all."""

import hashlib
import random
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from brothwatch_drivers.serial import ocean_frames, text_frames
from brothwatch_drivers.serial.line import FrameError

U16, U32 = st.integers(0, 2**16 - 1), st.integers(0, 2**32 - 1)
WORD = st.text("abcXYZ0189.-+*", min_size=1, max_size=12)
FRAMES = {
    text_frames: st.builds(
        text_frames.Frame, U32, st.lists(WORD, min_size=1, max_size=6).map(tuple)
    ),
    ocean_frames: st.builds(
        ocean_frames.Frame, U32, U32, st.binary(max_size=80), U16, U16, st.just(True)
    ),
}
MARKERS = [b"$", b"*", b"\r\n", b"00000001 ", b"\xc1\xc0\x00\x11", b"\xc5\xc4\xc3\xc2", bytes(36)]
JUNK = st.lists(st.binary(max_size=40) | st.sampled_from(MARKERS), max_size=12).map(b"".join)

both = pytest.mark.parametrize("protocol", FRAMES, ids=["text", "ocean"])


def parse(protocol, stream, piece=2**20):
    """The frames in a stream that arrives in pieces."""
    buffer, frames = bytearray(), []
    for start in range(0, len(stream), piece):
        buffer += stream[start : start + piece]
        while True:
            before = len(buffer)
            try:
                frames.extend(iter(partial(protocol.take, buffer), None))
                break
            except FrameError:
                assert len(buffer) < before
        assert len(buffer) < protocol.LONGEST
    return frames


def test_a_text_frame_is_as_documented():
    frame = text_frames.Frame(42, ("Move", "5", "9"))
    assert text_frames.encode(frame) == b"$0000002A Move 5 9*FD77E449\r\n"


def test_an_ocean_frame_has_the_published_layout():
    header = bytes.fromhex(
        "c1c0 0011 0400 0000 10001100 07000000 000000000000 01 04"
        "a0860100 000000000000000000000000 14000000"
    )
    expected = header + hashlib.md5(header).digest() + bytes.fromhex("c5c4c3c2")
    frame = ocean_frames.Frame(7, 0x00110010, (100_000).to_bytes(4, "little"), flags=4)
    assert ocean_frames.encode(frame) == expected
    long = ocean_frames.encode(frame._replace(data=b"x" * 17, checked=False))
    assert long[22:24] + long[40:] == b"\0\0\x25\0\0\0" + b"x" * 17 + bytes(16) + expected[-4:]


@both
@given(data=st.data(), piece=st.integers(1, 100))
def test_frames_survive_any_splitting(protocol, data, piece):
    frames = data.draw(st.lists(FRAMES[protocol], max_size=4))
    assert parse(protocol, b"".join(map(protocol.encode, frames)), piece) == frames


@both
@given(data=st.data(), junk=JUNK, cut=st.integers(0, 20))
def test_a_frame_is_found_after_junk_and_after_a_broken_frame(protocol, data, junk, cut):
    broken, frame = data.draw(FRAMES[protocol]), data.draw(FRAMES[protocol])
    stream = junk + protocol.encode(broken)[: -cut - 1] + protocol.encode(frame)
    assert parse(protocol, stream + bytes(protocol.LONGEST), 997)[-1:] == [frame]


@both
@given(data=st.data())
def test_no_flipped_bit_gives_other_content(protocol, data):
    frame = data.draw(FRAMES[protocol])
    whole = protocol.encode(frame)
    for bit in random.Random(frame.tag).sample(range(8 * len(whole)), 100):
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        # One bit of an Ocean frame says that it has no checksum, which the driver then refuses.
        for each in parse(protocol, bytes(damaged)):
            assert each == frame._replace(checked=False)


@both
def test_random_damage_never_gives_a_frame_that_was_not_sent(protocol):
    rng, found = random.Random(0), 0
    for tag in range(3000):
        if protocol is text_frames:
            frame = protocol.Frame(tag, ("OK", str(rng.getrandbits(32))))
        else:
            frame = protocol.Frame(tag, 1, rng.randbytes(rng.randrange(60)))
        stream = bytearray(3 * protocol.encode(frame))
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(stream))
            stream[at : at + rng.randrange(4)] = rng.randbytes(rng.randrange(4))
        frames = parse(protocol, bytes(stream), rng.randint(1, 200))
        assert all(each == frame for each in frames if getattr(each, "checked", True))
        found += len(frames)
    assert found > 2000
