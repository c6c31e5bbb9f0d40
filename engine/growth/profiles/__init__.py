"""Each segment's profile: how its curve follows the day type, the weather and the time of year.

`survey` chooses the terms that the data supports, `regression` fits every node's coefficients in
one pass, `floor` keeps them to the floor on meters, and `backtest` scores them on unseen rows.
"""
