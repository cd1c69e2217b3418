"""What is minimised: losses, penalties, their sums over shards of rows, and bounds from below."""
