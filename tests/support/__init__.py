"""What the tests share: generated frames and files, and ways to drive processes."""
