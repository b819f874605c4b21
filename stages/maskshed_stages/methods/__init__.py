"""Each method is a short composition of the parts in the folders below this one."""
