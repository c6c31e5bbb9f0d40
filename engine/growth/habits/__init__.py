"""Trees on habits.

`figures` works the habits out from one shard. `columns` adds those that a tree asks about to a
dataset's rows as they are loaded, so every analysis reads them like any other attribute. `meters`
makes the table that such a tree is grown on, with a row for each meter.
"""
