"""A compiler for PTO IR that places tiles, inserts sync and proves the result."""
