"""What is known of an image before it is decoded."""

from typing import NamedTuple


class Header(NamedTuple):
    height: int
    width: int
    channels: int
    sample_bytes: int
    pages: int
    scratch_bytes: int  # what decoding takes besides the pixels

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def nbytes(self) -> int:
        return self.pixels * self.channels * self.sample_bytes
