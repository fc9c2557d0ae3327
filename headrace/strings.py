"""`tf.strings`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.library.strings.overloads import format as format, reduce_join as reduce_join
from headrace._src.library.strings.tokens import (
    bytes_split as bytes_split,
    ngrams as ngrams,
    split as split,
)
from headrace._src.library.strings.unicode import (
    unicode_decode as unicode_decode,
    unicode_decode_with_offsets as unicode_decode_with_offsets,
    unicode_encode as unicode_encode,
    unicode_split as unicode_split,
    unicode_split_with_offsets as unicode_split_with_offsets,
)
from headrace._src.ops.strings.editing import (
    length as length,
    lower as lower,
    strip as strip,
    substr as substr,
    upper as upper,
)
from headrace._src.ops.strings.hashing import (
    to_hash_bucket as to_hash_bucket,
    to_hash_bucket_fast as to_hash_bucket_fast,
    to_hash_bucket_strong as to_hash_bucket_strong,
)
from headrace._src.ops.strings.joining import (
    join as join,
    unsorted_segment_join as unsorted_segment_join,
)
from headrace._src.ops.strings.numbers import as_string as as_string, to_number as to_number
from headrace._src.ops.strings.regex import (
    regex_full_match as regex_full_match,
    regex_replace as regex_replace,
)
from headrace._src.ops.strings.unicode import (
    unicode_script as unicode_script,
    unicode_transcode as unicode_transcode,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
