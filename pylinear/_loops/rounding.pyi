# Only compiled code calls it, through rounding.pxd.
