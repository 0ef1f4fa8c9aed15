"""The forms that `ops` chooses among: `poplar`, `native` and `portable`.

The modules beside those three hold what they share.
"""
