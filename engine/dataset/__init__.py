"""Datasets: immutable folders of Arrow shards with a JSON manifest."""

from engine.dataset.schema import Attribute, Schema
from engine.dataset.shard import Shard, ShardFile, ShardSource
from engine.dataset.store import Dataset, DatasetWriter

__all__ = ["Attribute", "Dataset", "DatasetWriter", "Schema", "Shard", "ShardFile", "ShardSource"]
