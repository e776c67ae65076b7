"""Validation of HDF5's global heap, which holds text attributes.

The heap has no checksum, and the HDF5 library loops for ever on an object whose header is zeroed. The layout is in
section III.E of the HDF5 File Format Specification.
"""

import io
import os
import struct
from collections.abc import Buffer

COLLECTION_SIGNATURE = b"GCOL\x01\x00\x00\x00"  # with the version and the reserved bytes
COLLECTION_HEADER = struct.Struct("<8xQ")  # the size of the collection
OBJECT_HEADER = struct.Struct("<H6xQ")  # the index and the size of the object
FREE_SPACE_INDEX = 0  # the size of this object includes its header
ALIGNMENT_BYTES = 8


class HeapCheckingReader(io.BufferedReader):
    """A file for h5py to read. It raises `OSError` instead of returning a damaged heap collection."""

    def readinto(self, buffer: Buffer, /) -> int:
        offset = self.tell()
        byte_count = super().readinto(buffer)
        if bytes(memoryview(buffer)[: len(COLLECTION_SIGNATURE)]) == COLLECTION_SIGNATURE:
            self._validate_collection(offset)
        return byte_count

    def _validate_collection(self, offset: int) -> None:
        """Check that the objects of the collection at `offset` have sizes that tile it."""
        error = OSError(f"invalid global heap at byte {offset}")
        file_size = os.fstat(self.fileno()).st_size
        if offset + COLLECTION_HEADER.size > file_size:
            raise error
        (collection_size,) = COLLECTION_HEADER.unpack(os.pread(self.fileno(), COLLECTION_HEADER.size, offset))
        end_offset = offset + collection_size
        if end_offset > file_size:
            raise error
        offset += COLLECTION_HEADER.size
        while offset + OBJECT_HEADER.size <= end_offset:
            index, size = OBJECT_HEADER.unpack(os.pread(self.fileno(), OBJECT_HEADER.size, offset))
            if index != FREE_SPACE_INDEX:
                size += OBJECT_HEADER.size + -size % ALIGNMENT_BYTES
            offset += size
            if size == 0 or offset > end_offset:
                raise error
