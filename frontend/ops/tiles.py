"""The rows of the ops that are written `ins(...) outs(...)`."""

from .arrange import ARRANGE_ROWS
from .elementwise import ELEMENTWISE_ROWS
from .expand import EXPAND_ROWS
from .gather import GATHER_ROWS
from .generate import GENERATE_ROWS
from .lookup import LOOKUP_ROWS
from .masks import MASK_ROWS
from .matmul import MATMUL_ROWS
from .move import MOVE_ROWS
from .quant import QUANT_ROWS
from .reduce import REDUCE_ROWS
from .schema import Row
from .sort import SORT_ROWS
from .transfer import TRANSFER_ROWS

TILE_FAMILIES: dict[str, tuple[Row, ...]] = {
    "Loads, stores and elements": TRANSFER_ROWS,
    "Moves": MOVE_ROWS,
    "Elementwise": ELEMENTWISE_ROWS,
    "Masks and partial shapes": MASK_ROWS,
    "Reductions": REDUCE_ROWS,
    "Broadcasts": EXPAND_ROWS,
    "Matrix products": MATMUL_ROWS,
    "Conversions": QUANT_ROWS,
    "Rearranging": ARRANGE_ROWS,
    "Gather and scatter": GATHER_ROWS + LOOKUP_ROWS,
    "Sorting": SORT_ROWS,
    "Filling": GENERATE_ROWS,
}
TILE_ROWS = tuple(row for rows in TILE_FAMILIES.values() for row in rows)
