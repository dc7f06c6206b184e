"""The file name suffixes of recordings."""

READABLE_AUDIO_SUFFIXES = (".wav", ".flac", ".aif", ".aiff", ".aifc", ".mp3", ".ogg", ".opus", ".w64", ".rf64", ".caf")
_UNREADABLE_AUDIO_SUFFIXES = (".m4a", ".aac", ".wma", ".w4v", ".wac", ".wv")  # found, so that they are reported
AUDIO_SUFFIXES = frozenset(READABLE_AUDIO_SUFFIXES + _UNREADABLE_AUDIO_SUFFIXES)
