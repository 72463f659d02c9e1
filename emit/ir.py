"""PTO IR output. The printer is part of the front end, because the Python builder prints with it too."""

from ..frontend.printer import module_text as print_ir

__all__ = ["print_ir"]
