# Generated from _async/quotas.py by generate_sync.py. DO NOT EDIT.
"""Quotas and spend caps."""

from typing import Literal

from .._request import Request, segment
from ..models import QuotaStatus
from ..options import Size
from .resource import Resource


class Quotas(Resource):
    """Manages quotas. A quota's owner is a team (by ID or name) or an API key (by ID)."""

    def get(self, owner: str) -> QuotaStatus:
        """Returns a quota, and how much of it is in use."""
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
        """Replaces a whole quota, so an omitted limit is removed.

        Only an operator can set a team's quota, and only an admin can set a key's quota. `sandboxes`, `cpus` and
        `memory` limit what runs at once. When the cost within a `period` (a month by default) reaches `spend`, the
        owner's sandboxes pause and no more can start.
        """
        body = {"sandboxes": sandboxes, "cpus": cpus, "memory": memory, "spend": spend, "period": period}
        return self._transport.fetch(QuotaStatus, Request("PUT", self._path + segment(owner), json=body))
