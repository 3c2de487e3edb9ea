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

    @property
    def has_alpha(self) -> bool:
        return self.channels % 2 == 0

    def peak_bytes(self, work: int = 0) -> int:
        """The most memory taken by decoding, and then by work on the pixels that needs `work`."""
        return self.nbytes + max(self.scratch_bytes, work)
