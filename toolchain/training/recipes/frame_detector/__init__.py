"""A network that scores every frame of annotated recordings: the `whale` preset."""
