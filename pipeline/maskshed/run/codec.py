"""Records as bytes, without pickles: whoever can write to a store must not be able to run code in a run."""

import dataclasses
import zlib
from enum import Enum
from typing import Any

import msgpack
import numpy as np
import pyarrow as pa

_ARRAY, _TABLE, _RANGE, _FIRST_RECORD = range(4)
_SIZE_BYTES, _CHECKSUM_BYTES = 8, 4


class ChecksumError(ValueError):
    """The bytes are not those that were written."""


class Codec:
    """Writes plain values, arrays, Arrow tables and the given dataclasses and enums. Lists become tuples."""

    def __init__(self, *records: type) -> None:
        self._records = records

    def encode(self, value: Any) -> bytes:
        data = self._pack(value)
        data = len(data).to_bytes(_SIZE_BYTES) + pa.compress(data, "lz4", asbytes=True)
        return data + zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)

    def decode(self, data: bytes) -> Any:
        data, checksum = data[:-_CHECKSUM_BYTES], data[-_CHECKSUM_BYTES:]
        if len(data) < _SIZE_BYTES or zlib.crc32(data) != int.from_bytes(checksum):
            raise ChecksumError
        size = int.from_bytes(data[:_SIZE_BYTES])
        return self._unpack(pa.decompress(data[_SIZE_BYTES:], size, "lz4", asbytes=True))

    def _pack(self, value: Any) -> bytes:
        return msgpack.packb(value, default=self._pack_other)

    def _unpack(self, data: bytes) -> Any:
        return msgpack.unpackb(data, ext_hook=self._unpack_other, use_list=False, strict_map_key=False)

    def _pack_other(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, range):
            return msgpack.ExtType(_RANGE, self._pack((value.start, value.stop, value.step)))
        if isinstance(value, np.ndarray):
            return msgpack.ExtType(_ARRAY, self._pack((value.dtype.str, value.shape, value.tobytes())))
        if isinstance(value, pa.Table):
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, value.schema) as stream:
                stream.write_table(value)
            return msgpack.ExtType(_TABLE, sink.getvalue().to_pybytes())
        names = ["value"] if isinstance(value, Enum) else [field.name for field in dataclasses.fields(value)]
        fields = {name: getattr(value, name) for name in names}
        return msgpack.ExtType(_FIRST_RECORD + self._records.index(type(value)), self._pack(fields))

    def _unpack_other(self, code: int, data: bytes) -> Any:
        if code == _ARRAY:
            dtype, shape, raw = self._unpack(data)
            return np.frombuffer(raw, dtype).reshape(shape).copy()
        if code == _RANGE:
            return range(*self._unpack(data))
        if code == _TABLE:
            return pa.ipc.open_stream(data).read_all()
        return self._records[code - _FIRST_RECORD](**self._unpack(data))
