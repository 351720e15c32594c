"""A fixed place in one arena for every tensor, safe however the streams interleave."""
