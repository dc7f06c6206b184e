"""Field deployment: the settings, status and log of a board, and virtual boards that listen to a recording."""
