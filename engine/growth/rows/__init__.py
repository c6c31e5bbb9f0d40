"""What a fit learns about its rows before it grows: weights, ranges, classes and folds."""
