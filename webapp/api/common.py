"""Types that the API's routes share."""

from datetime import datetime
from typing import Annotated
from uuid import UUID

from ninja import Field, Schema
from ninja.pagination import LimitOffsetPagination
from pydantic import BaseModel, ConfigDict

ShortText = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]
Count = Annotated[int, Field(ge=0, lt=10**9)]


class Body(BaseModel):
    """A misspelt option is refused, not ignored."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Thing(Schema):
    id: UUID
    name: str
    owner: str = Field(alias="owner.username")
    created: datetime


class Pages(LimitOffsetPagination):
    class Input(Schema):
        limit: int = Field(100, ge=1, le=1000)
        offset: Count = 0
