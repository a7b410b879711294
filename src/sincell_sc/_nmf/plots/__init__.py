"""The `pl` functions of NMF."""
