"""Choose a node's best split from its histogram."""
