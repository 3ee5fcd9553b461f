"""The tables that pages read in place of the results, which are too many.

    a result changes -> a trigger marks its group -> builders replace the group's rows, the model's, and the totals

Every row is a function of the results and the catalogue, and is replaced whole. Nothing is added to or taken from.
"""
