"""The implementations that `ops` chooses between: `poplar` and `portable`.

The modules beside those two hold what they share.
"""
