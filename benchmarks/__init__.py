"""Speed beside the fastest peers, and accuracy on real quotes. Run them with `./run bench`."""
