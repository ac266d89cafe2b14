"""A local page on which to move a potential's parameters, and to get its Bayes factor."""
