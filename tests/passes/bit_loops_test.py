import binascii
import zlib

import numpy as np
import pytest

import numfuse as nf
from tests.passes.checking import through_passes

WORDS = np.random.default_rng(5).integers(0, 2**64, 40, dtype=np.uint64)


def reflected(message):
    crc = 0xFFFFFFFF
    for byte in message:
        crc ^= int(byte)
        for _ in range(8):
            crc = (crc >> 1) ^ 0xEDB88320 if crc & 1 else crc >> 1
    return crc ^ 0xFFFFFFFF


def from_the_top(message):
    crc = 0
    for k in range(len(message)):
        for bit in range(7, -1, -1):
            if (crc >= 0x8000) != bool(int(message[k]) >> bit & 1):
                crc = (crc * 2 ^ 0x1021) % 65536
            else:
                crc = (crc << 1) & 0xFFFF
    return crc


@pytest.mark.parametrize(
    ("function", "oracle"),
    [(reflected, zlib.crc32), (from_the_top, lambda data: binascii.crc_hqx(data, 0))],
)
def test_a_checksum_takes_blocks_of_its_message(function, oracle):
    twin = nf.jit(function, strict=True)
    assert "count=12)" in twin.compiler_ir(WORDS.view(np.uint8)[:100], stage="optimized_hlo")
    for size in (100, 0, 1, 7, 8, 9, 320):
        message = WORDS.view(np.uint8)[:size]
        assert twin(message) == oracle(message.tobytes())
    assert not twin.stats().fallback_calls


def loop_of(step, count):
    return f"y = np.zeros_like(x)\nfor k in range({count}):\n    {step}\nreturn y"


@pytest.mark.parametrize("dtype", [np.uint32, np.int32, np.int64, np.uint64])
@pytest.mark.parametrize(
    ("step", "count"),
    [
        ("y |= (x >> k & 1) << 2 * k", 16),
        ("y += (x >> 3 * k & 1) << k", 10),
        ("y = y << 1 | x >> k & 1", 32),
        ("y ^= (x >> k & 1) << (k * 5 % 32)", 32),
    ],
)
def test_bits_that_only_move_take_a_few_shifts(step, count, dtype):
    module = through_passes(loop_of(step, count), x=WORDS.astype(dtype))
    assert module.body.opcodes.isdisjoint(("loop", "gather"))


def test_bits_that_mix_are_looked_up():
    source = loop_of("y = np.where((x >> k ^ y) & 1, y >> 1 ^ 0x8C, y >> 1)", 8)
    opcodes = through_passes(source, x=WORDS.astype(np.uint8)).body.opcodes
    assert "gather" in opcodes and "loop" not in opcodes


@pytest.mark.parametrize(
    "step", ["y += x >> k & 1", "y |= x >> k", "y ^= x & x >> k", "y[1:] ^= (x ^ y)[:-1] << 1"]
)
def test_other_loops_stay(step):
    assert "loop" in through_passes(loop_of(step, 16), x=WORDS).body.opcodes
