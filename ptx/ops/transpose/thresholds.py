"""Where one way of writing out a lazy tensor hands over to the next. docs/transpose.md has the reasons."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TransposeThresholds:
    # Sides of the plane that is transposed, in elements.
    plane_from: int = 1024  # a smaller plane gets no tile, and a smaller tensor no box either
    side_from: int = 8  # the shortest side that a square tile takes
    narrow: int = 16  # a side up to this stays in one thread's registers
    narrow_unaligned: int = 64  # and so does a row of the result up to this, if it is no multiple of 16 bytes
    narrow_length_from: int = 128  # either needs the other side to be at least this long

    # Below these a box does better than a tile.
    ragged_from: int = 97  # the shorter side of an unaligned plane
    narrow_access_from: int = 8  # bytes that the long side of a narrow plane is aligned to
    stacked_from: int = 4096  # bytes in each of several planes

    kept_bytes: int = 128  # innermost axes that stay in order need no box from this length on
    box_bytes: int = 20 * 1024  # the most of one operand in a box
    shared_bytes: int = 48 * 1024  # for all of a block's tiles; four such blocks fit an H100's SM
    register_bytes: int = 256  # of operands that a thread holds at once

    unroll_from: int = 2**19  # packets, from which a thread of the general kernel takes several
    wide_from: int = 2**31 - 2**16  # elements, from which indices take 64 bits; a last tile may overhang
    grid_blocks: int = 2**31 - 1

    # What one fusion may grow to.
    views: int = 16
    operations: int = 128

    # Work that a fusion would repeat is cut off once it costs more than a launch.
    cheap: int = 16  # instructions for one element that hide behind its memory traffic
    launch_instructions: int = 2**25  # what an H100 executes in the time of a launch
    launch_bytes: int = 6 * 2**20  # and what it moves
