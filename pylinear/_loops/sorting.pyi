# Only compiled code calls it, through sorting.pxd.
