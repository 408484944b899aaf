# Generated from _async/quotas.py by generate_sync.py. DO NOT EDIT.
"""Quotas and spend caps."""

from typing import Literal

from .._request import Request, segment
from ..models import QuotaStatus
from ..options import Size
from .resource import Resource


class Quotas(Resource):
    """Bounds on a team, named by its ID or name, or on a key, named by its ID."""

    def get(self, owner: str) -> QuotaStatus:
        """Returns one, and how much of it is taken."""
        return self._transport.fetch(QuotaStatus, Request("GET", self._path + segment(owner)))

    def set(
        self,
        owner: str,
        *,
        sandboxes: int | None = None,
        cpus: float | None = None,
        memory: Size | None = None,
        spend: float | None = None,
        period: Literal["day", "month", "total"] | None = None,
    ) -> QuotaStatus:
        """Replaces one whole, so what is left out has no bound. A team's takes an operator, and a key's an admin.

        The first three bound what runs at once. At the cost `spend` within a `period`, by default a month, its
        sandboxes pause and none starts.
        """
        body = {"sandboxes": sandboxes, "cpus": cpus, "memory": memory, "spend": spend, "period": period}
        return self._transport.fetch(QuotaStatus, Request("PUT", self._path + segment(owner), json=body))
