"""C++ identifiers for the author's names."""

from __future__ import annotations

import re

from ...frontend.ops import ROWS

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield compl
    concept const const_cast consteval constexpr constinit continue decltype default delete do double dynamic_cast else
    enum explicit export extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict return short signed
    sizeof static static_assert static_cast struct switch template this thread_local throw true try typedef typeid
    typename typeof union unsigned using virtual void volatile while xor xor_eq
"""
_MACROS_AND_BUILTINS = """
    AICORE EOF INFINITY NAN NULL UINT32_MAX aclFloat16ToFloat aicore assert block_idx block_num errno linux main
    math_errhandling offsetof sched_priority st_atime st_ctime st_mtime stderr stdin stdout unix
"""
# What the output refers to, besides the instructions. PyPTO rewrites the word `Tensor`.
_LIBRARY = """
    AtomicType BLayout BaseShape2D CmpMode CompactMode ChipTensor DSB_DDR Direction FFTS_MODE_VAL FixpipeParams
    GetScaleAddr GlobalTensor HistByte Layout MaskPattern PadValue ReluPreMode RoundMode SLayout STPhase SaturationMode
    Shape Stride SyncAllMode SyncCoreType TPipe TRandomCounter TRandomKey Tensor Tile TileShape2D TileSplitAxis TileType
    cce dcci dsb ffts_cross_core_sync getFFTSMsg get_block_idx get_block_num get_buf get_ctrl get_subblockdim
    get_subblockid half pipe_barrier pto rls_buf sbitset0 sbitset1 set_ctrl set_ffts_base_addr set_flag set_intra_block
    set_mask_norm set_vector_mask std trap wait_flag wait_flag_dev wait_intra_block
"""
_RESERVED = frozenset((_KEYWORDS + _MACROS_AND_BUILTINS + _LIBRARY).split())
_LIBRARY_TYPES = r"(u?int\w*|[a-z]*float\d\w*|w?char\d*|size|event|pipe|cache_line|mem_dsb|\w+Mode)_t$"
_RESERVED_PATTERN = re.compile(rf"__\w*__$|__builtin|_[A-Z]|PIPE_|EVENT_ID|ptoplan_|\d|$|{_LIBRARY_TYPES}")
# Macros are in capitals, but for those of <signal.h>.
_MAY_BE_MACRO = re.compile(r"[A-Z_]|s[ia]_|sigev_")


def _is_reserved(name: str) -> bool:
    is_instruction = name.isupper() and any(f"pto.{name.lower().replace('_', mark)}" in ROWS for mark in "._")
    return name in _RESERVED or is_instruction or bool(_RESERVED_PATTERN.match(name))


def is_usable(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not _is_reserved(name)


class Names:
    """Hands out identifiers, none of them twice."""

    def __init__(self, taken: set[str]) -> None:
        self.taken = taken
        self.repeats: dict[str, int] = {}

    def unique(self, wanted: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9_]", "_", wanted)
        if _is_reserved(stem):
            stem = "v" + stem if stem[:1].isdigit() else "v_" + stem.lstrip("_")
        name = stem
        while name in self.taken:
            self.repeats[stem] = self.repeats.get(stem, 1) + 1
            name = f"{stem}_{self.repeats[stem]}"
        self.taken.add(name)
        return name

    def variable(self, wanted: str) -> str:
        """A name that starts in lower case, and so hides neither a macro nor one of the file's types."""
        return self.unique("v_" + wanted.lstrip("_") if _MAY_BE_MACRO.match(wanted) else wanted)
