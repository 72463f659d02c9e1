"""What the checks raise."""

from __future__ import annotations

from ...frontend.errors import PtoplanError


class PlanRejected(PtoplanError):
    """A check refused the planner's own output, which is then never written."""

    exit_status = 3
