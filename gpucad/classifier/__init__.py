"""From a features table to a model, to scores, and to an evaluation of either."""
