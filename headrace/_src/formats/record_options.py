"""How a record file is compressed."""

from __future__ import annotations

import zlib
from typing import Any, ClassVar

from headrace._src.formats import compression


class TFRecordCompressionType:
    """The old way to name a compression."""

    NONE = 0
    ZLIB = 1
    GZIP = 2


class TFRecordOptions:
    """`compression_type` is "GZIP", "ZLIB" or "". The other settings are zlib's."""

    compression_type_map: ClassVar[dict[int, str]] = {0: "", 1: "ZLIB", 2: "GZIP"}

    def __init__(
        self,
        compression_type: Any = None,
        flush_mode: int | None = None,
        input_buffer_size: int | None = None,
        output_buffer_size: int | None = None,
        window_bits: int | None = None,
        compression_level: int | None = None,
        compression_method: int | None = None,
        mem_level: int | None = None,
        compression_strategy: int | None = None,
    ) -> None:
        self.get_compression_type_string(compression_type)
        self.compression_type = compression_type
        self.flush_mode = flush_mode
        self.input_buffer_size = input_buffer_size
        self.output_buffer_size = output_buffer_size
        self.window_bits = window_bits
        self.compression_level = compression_level
        self.compression_method = compression_method
        self.mem_level = mem_level
        self.compression_strategy = compression_strategy

    @classmethod
    def get_compression_type_string(cls, options: Any) -> str:
        """The compression of options, of a TFRecordCompressionType, or of its name."""
        if isinstance(options, TFRecordOptions):
            options = options.compression_type
        name = cls.compression_type_map.get(options, options) or ""
        if name not in cls.compression_type_map.values():
            raise ValueError(f'compression_type must be "GZIP", "ZLIB" or "", not {options!r}.')
        return name

    def _window_bits(self) -> int:
        usual = compression.WINDOW_BITS[self.get_compression_type_string(self)]
        return usual if self.window_bits is None else self.window_bits

    def _compressor(self) -> Any:
        settings = {
            "level": self.compression_level,
            "method": self.compression_method,
            "wbits": self._window_bits(),
            "memLevel": 9 if self.mem_level is None else self.mem_level,
            "strategy": self.compression_strategy,
        }
        given: dict[str, Any] = {
            name: value for name, value in settings.items() if value is not None
        }
        if self.flush_mode not in (None, *range(zlib.Z_FINISH), zlib.Z_BLOCK):
            raise ValueError(f"flush_mode must be 0, 1, 2, 3 or 5, but is {self.flush_mode}.")
        try:
            return zlib.compressobj(**given)
        except (ValueError, zlib.error):
            raise ValueError(f"zlib cannot compress with the settings {given}.") from None


def as_options(options: Any) -> TFRecordOptions:
    return options if isinstance(options, TFRecordOptions) else TFRecordOptions(options)
