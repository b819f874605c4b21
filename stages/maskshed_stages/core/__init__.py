"""Records, the `Method` contract, RLE and the compiling of kernels."""
