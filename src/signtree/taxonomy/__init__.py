"""Sign classes, the class tree, and the rule for when two classes are the same."""
