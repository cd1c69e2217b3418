"""What is minimised: losses, penalties and their sums over shards of rows."""
