"""Getting finished wheels into environments, and keeping them there."""
